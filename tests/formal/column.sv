// One sum of TILES tiles, from reset and any power-up state, is exactly the plain sum of its products.
// With WIDE, the tiles are the nibbles of one set of wider weights. Scales keep to SCALE_BITS, for the solver's sake.
module proof #(parameter ROWS = 1, TILES = 1, LATENCY = 3, SCALE_BITS = 2) (input clk);
  `include "formats.svh"
  (* anyconst *) reg [TILES*ROWS*4-1:0] codes;
  (* anyconst *) reg [TILES*ROWS*8-1:0] inputs;
  (* anyconst *) reg [TILES*4-1:0] zeros;
  (* anyconst *) reg [TILES*SCALE_BITS-1:0] scales;
  (* anyconst *) reg signed [7:0] weight_exponent, input_exponent;

  reg [4:0] cycle = 0;
  always @(posedge clk) cycle <= cycle + 1;
  wire [4:0] tile = cycle - 1;
`ifdef WIDE
  wire [4:0] shared = 0;
`else
  wire [4:0] shared = tile;
`endif

  wire rst = cycle == 0, results_ready = 1, weights_last = tile == TILES - 1;
  wire weights_valid = tile < TILES, activations_valid = weights_valid;
  wire [1:0] weights_nibble = tile;
  wire [ROWS*4-1:0] weights_codes = codes >> ROWS * 4 * tile;
  wire [3:0] weights_zeros = zeros >> 4 * tile;
  wire [ROWS*8-1:0] activations_mantissas = inputs >> ROWS * 8 * shared;
  wire [SCALE_BITS-1:0] own_scale = scales >> SCALE_BITS * shared;
  wire signed [9:0] weights_exponent = weight_exponent, activations_exponents = input_exponent;
`ifdef INT4
  wire signed [15:0] weights_scales = $signed(own_scale);
`else
  // 2^(scale - 127), from 2 up, so that it makes a weight of one half whole.
  wire [7:0] weights_scales = 128 + own_scale;
`endif
  wire weights_ready, activations_ready, results_valid, results_overflow, results_nan;
  wire signed [31:0] results_mantissas;
  wire signed [9:0] results_exponents;
  mac array (.*);

  reg signed [31:0] expected, dot, weight;
  integer at, row;
  always @* begin
    expected = 0;
`ifdef WIDE
    dot = 0;
    for (row = 0; row < ROWS; row = row + 1) begin
      weight = -zeros;
      for (at = 0; at < TILES; at = at + 1) weight = weight + (codes[4 * (ROWS * at + row) +: 4] << 4 * at);
      dot = dot + $signed(weight[4*TILES:0]) * $signed(inputs[8 * row +: 8]);
    end
    expected = dot * $signed(scales[SCALE_BITS-1:0]);
`else
    for (at = 0; at < TILES; at = at + 1) begin
      dot = 0;
      for (row = ROWS * at; row < ROWS * (at + 1); row = row + 1) begin
`ifdef INT4
        weight = codes[4 * row +: 4] - zeros[4 * at +: 4];
`else
        weight = fp4_doubled(codes[4 * row +: 4]);
`endif
        dot = dot + $signed(weight[4:0]) * $signed(inputs[8 * row +: 8]);
      end
`ifdef INT4
      expected = expected + dot * $signed(scales[SCALE_BITS * at +: SCALE_BITS]);
`else
      expected = expected + (dot <<< scales[SCALE_BITS * at +: SCALE_BITS]);
`endif
    end
`endif
  end

  wire signed [11:0] spare_bits = weight_exponent + input_exponent - results_exponents;
  wire signed [63:0] exact = expected <<< spare_bits[4:0];
  always @* if (!rst) begin
    assert (results_valid == (cycle == TILES + LATENCY));
    if (results_valid) begin
      assert (results_mantissas == exact && !results_overflow);
      assert (expected == 0 || spare_bits >= 0 && spare_bits < 32);
    end
  end
  must_reach example (!rst && results_valid && expected < -100);
endmodule
