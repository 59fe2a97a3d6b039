// Loads of one or two words, of three bytes each, start anywhere in a beat of two. Words are released at any times.
// The loader does what the buffer's proof assumes: it claims only free words, and writes only those that it claimed.
// It asks only under a permit, and no reply waits for a release.
module proof (input clk, again, releases);
  localparam COMMAND_BITS = 2, UNFINISHED = 2;
  `include "engine.svh"
  wire [3:0] address;
  wire is_prompt, is_idle;
  read_port memory (.*);
  assign weights_release = releases && weights_valid && weights_ready;

  (* hierconn *) wire [1:0] \dut.buffer.fill_claim , \dut.buffer.fill_room , \dut.buffer.fill_arrived ;
  (* hierconn *) wire \dut.buffer.codes_valid , \dut.buffer.scales_valid ;
  reg [1:0] claimed = 0;
  always @(posedge clk) claimed <= rst ? 0 : claimed + \dut.buffer.fill_claim - \dut.buffer.fill_arrived ;
  always @* if (!rst) begin
    assert (\dut.buffer.fill_claim <= \dut.buffer.fill_room && \dut.buffer.fill_arrived <= claimed);
    if (\dut.buffer.codes_valid || \dut.buffer.scales_valid ) assert (claimed > 0);
    if (reads_valid) assert (is_permitted || unfinished > unpermitted);
  end
  soon #(3) takes_beat (clk, rst, beats_valid && !beats_ready && !weights_valid);
  must_reach example (!rst && finished && \dut.buffer.fill_room == 0);
endmodule
