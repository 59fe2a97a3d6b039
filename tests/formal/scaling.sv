// The dequantizer's product, and the plain one. Each has the same inputs and outputs.
module actual (input signed [11:0] dot, input signed [15:0] scale, output signed [27:0] mantissa);
  mac_dequantizer dequantizer (.dot, .scale, .mxfp4(1'b0), .base_exponent(12'd0), .mantissa);
endmodule

module expected (input signed [11:0] dot, input signed [15:0] scale, output signed [27:0] mantissa);
  assign mantissa = dot * scale;
endmodule
