// A unit's waiting output stays as it is. Nothing is assumed of the first cycle's state, so two cycles cover all time.
module proof (input clk, rst);
  `include "included.svh"
endmodule
