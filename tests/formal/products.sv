// Each product of one word is read with its own permit, and written once, in order and to its own row.
// The write comes within CYCLES unless an earlier one waits, and `finished` comes with it.
module proof #(parameter CYCLES = 1, UNFINISHED = 12) (input clk, again);
  localparam COMMAND_BITS = 1;
  `include "engine.svh"
  always @* if (!rst) begin
    if (weights_valid) assert (is_permitted);
    assert (takes_permit == (weights_valid && weights_ready));
    assert (finished == (writes_valid && writes_ready));
  end
  in_order #(1, UNFINISHED, CYCLES, 3) order (
    clk, rst, takes, command, unfinished > unpermitted, writes_valid, writes_ready, writes_address[0]
  );
endmodule
