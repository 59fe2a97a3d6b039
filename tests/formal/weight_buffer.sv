// A loader fills the kept words, and the ring's as it has claimed room, while any words are read and released.
// A word of the ring can be read just when it has arrived, and every word is as it was written until it is released.
// The solver picks one word to follow, and one bit each of its codes and its scales stands for all.
module proof #(parameter RING = 3, KEPT = 2) (input clk, again, claims, offers, releases, picks);
  `include "ports.svh"
  resets resets (.*);

  reg [2:0] claimed = 0, filled = 0, kept = 0;
  wire writes = offers && (fill_kept ? kept < KEPT : claimed > 0), is_written = writes && !fill_waits;
  assign fill_claim = claims && fill_room > 0, fill_offset = 0;
  assign fill_advance = is_written, fill_arrived = is_written && !fill_kept;
  assign codes_valid = writes, codes_address = fill_address, scales_valid = writes, scales_address = fill_address;
  assign weights_release = releases && filled > 0;
  always @* if (weights_valid && weights_kept) assume (weights_address < kept);

  reg following = 0, is_kept = 0, was_read = 0, was_full = 0;
  reg [2:0] place = 0;
  reg [1:0] followed = 0, expected = 0;
  wire reads = weights_valid && weights_ready;
  always @(posedge clk) begin
    claimed <= claimed + fill_claim - fill_arrived;
    filled <= filled + fill_arrived - weights_release;
    kept <= kept + (is_written && fill_kept);
    was_full <= was_full || filled == RING && kept == KEPT;
    if (!following && is_written && picks) begin
      {following, is_kept, followed} <= {1'b1, fill_kept, codes_data[0], scales_data[0]};
      place <= fill_kept ? kept : filled - weights_release;
    end else if (following && !is_kept && weights_release) {following, place} <= {place != 0, place - 1'd1};
    if (reads) {was_read, expected} <= {following && weights_kept == is_kept && weights_address == place, followed};
    if (rst) {claimed, filled, kept, following, was_read, was_full} <= 0;
  end
  always @* if (!rst) begin
    assert (fill_room == RING - claimed - filled);
    if (weights_valid) assert (weights_ready == (weights_kept || weights_address < filled));
    if (fill_waits) assert (reads);
    if (was_read) assert ({weights_data_codes[0], weights_data_scales[0]} == expected);
  end
  must_reach example (!rst && was_full && was_read);
endmodule
