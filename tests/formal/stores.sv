// Stores of one word each reach the memory once, in order and never before their permits, however long it stalls.
// A store finishes only when the memory has taken its write or, with POSTED, has done every write that it took.
// `ends_position` comes no sooner, and once for each store that asks for it. Here the stored bit says which do.
module proof #(parameter CYCLES = 3) (input clk, again, lands, lingers);
  localparam COMMAND_BITS = 1, UNFINISHED = 4;
  `include "engine.svh"
  wire [7:0] unwritten;
  wire writes = writes_valid && writes_ready;
  in_order #(1, UNFINISHED, CYCLES, 2) order (
    clk, rst, takes, command, unwritten > unpermitted, writes_valid, writes_ready, writes_data[0], unwritten
  );
  always @* if (!rst && writes_valid) assert (unwritten > unpermitted);
`ifdef POSTED
  reg is_open = 0;
  reg [3:0] positions = 0;
  assign writes_open = is_open || lingers;
  always @(posedge clk) begin
    is_open <= !rst && (writes || is_open && !lands);
    positions <= rst ? 0 : positions + (writes && writes_data[0]) - ends_position;
  end
  always @* if (!rst) begin
    assert (finished == (!writes_open && unfinished > unwritten));
    assert (ends_position == (!writes_open && positions > 0));
  end
`else
  always @* if (!rst) assert (finished == writes);
`endif
endmodule
