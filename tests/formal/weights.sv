// A segment's dot product is the plain sum of each decoded weight times its decoded activation.
module proof #(parameter ROWS = 1, BITS = 8, DOT_BITS = 12, MULTIPLE_BITS = 27) (
  input [ROWS*BITS-1:0] elements, input [ROWS*4-1:0] codes, input [3:0] zero, input chooses_mxfp4
);
  `include "formats.svh"
  wire [MULTIPLE_BITS-1:0] multiples;
  wire [DOT_BITS-5:0] input_sum;
  wire signed [DOT_BITS-1:0] dot;
  wire nan;
`ifndef INT4
  wire mxfp4 = 1;
`elsif MXFP4
  wire mxfp4 = chooses_mxfp4;
`else
  wire mxfp4 = 0;
`endif
  `INPUTS inputs (.*);
  `DOT segment (.*);

  reg signed [5:0] weight;
  reg signed [24:0] x;
  reg signed [31:0] expected;
  reg any_nan;
  integer row;
  always @* begin
    expected = 0;
    any_nan = 0;
    for (row = 0; row < ROWS; row = row + 1) begin
      if (mxfp4) weight = fp4_doubled(codes[4*row +: 4]);
      else weight = codes[4*row +: 4] - zero;
`ifdef MXFP8
      x = fp8_in_steps(elements[8*row +: 8]);
      any_nan = any_nan || fp8_is_nan(elements[8*row +: 8]);
`else
      x = $signed(elements[BITS*row +: BITS]);
`endif
      expected = expected + weight * x;
    end
    assert (dot == expected);
`ifdef MXFP8
    assert (nan == any_nan);
`endif
  end
  must_reach example (dot < -100);
endmodule
