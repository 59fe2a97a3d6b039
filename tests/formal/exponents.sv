// An MX scale moves the exponent and leaves the dot product alone. `top` is the sum of the factors' lengths.
module proof #(parameter DOT_BITS = 12) (
  input signed [DOT_BITS-1:0] dot, input signed [15:0] scale, input mxfp4, input signed [11:0] base_exponent
);
  wire signed [DOT_BITS+15:0] mantissa;
  wire signed [11:0] exponent, top;
  mac_dequantizer dequantizer (.*);

  // The fewest bits, at least one, with which -2^bits <= value < 2^bits.
  function automatic signed [11:0] length(input signed [31:0] value);
    integer bits;
    for (bits = 30; bits > 0; bits = bits - 1)
      if (bits == 30 || value >= -(1 <<< bits) && value < 1 <<< bits) length = bits;
  endfunction

  wire signed [15:0] factor = mxfp4 ? 16'sd1 : scale;
  wire signed [11:0] moved = base_exponent + (mxfp4 ? scale[7:0] : 8'd0);
  wire signed [11:0] bound = moved + length(dot) + length(factor);
  always @* begin
    assert (exponent == moved);
    assert (top == (dot == 0 || factor == 0 ? 12'sh800 : bound));
    if (mxfp4) assert (mantissa == dot);
  end
  must_reach example (mxfp4 && dot < 0 && top > 0);
endmodule
