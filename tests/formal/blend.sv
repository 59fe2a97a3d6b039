// The engine reads only under a permit, and only while the row will find room before the unit, which may do anything.
module proof (input clk, again);
  localparam COMMAND_BITS = 2, UNFINISHED = 16;
  `include "engine.svh"
  (* hierconn *) wire \dut.beats.inlet_valid , \dut.beats.inlet_ready ;
  always @* if (!rst) begin
    if (reads_valid) assert (is_permitted);
    if (\dut.beats.inlet_valid ) assert (\dut.beats.inlet_ready );
  end
  must_reach example (!rst && writes_valid && !\dut.beats.inlet_ready );
endmodule
