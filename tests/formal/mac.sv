// Under any stalls, each sum of one or two tiles comes out once, in order and with its own value.
module proof #(parameter LATENCY = 3) (input clk, again, results_ready);
  wire rst, weights_valid, weights_ready, activations_valid, activations_ready, results_valid, wants_last, x;
  resets resets (.*);
  producer weights (clk, rst, weights_ready, weights_valid, wants_last);
  producer activations (clk, rst, activations_ready, activations_valid, x);

  wire moves = weights_valid && weights_ready;
  reg [1:0] earlier = 0;
  wire weights_last = wants_last || earlier != 0;
  wire [2:0] sum = earlier + 3'd1 + x;
  always @(posedge clk) if (rst || moves) earlier <= rst || weights_last ? 0 : sum;

  // A weight of 1 times an activation of 1 or 2.
  wire [3:0] weights_codes = 2;
  wire [7:0] weights_scales = 127, activations_mantissas = {x, !x};
  wire [9:0] weights_exponent = 0, activations_exponents = 0;
  wire [7:0] results_mantissas;
  wire [9:0] results_exponents;
  wire results_overflow, results_nan;
  mac array (.*);

  wire [2:0] result = results_mantissas >> -results_exponents;
  holds #(20) results (
    clk, rst, results_valid, results_ready, {results_mantissas, results_exponents, results_overflow, results_nan}
  );
  in_order #(3, LATENCY, LATENCY - 1) order (
    clk, rst, moves && weights_last, sum, 1'b1, results_valid, results_ready, result
  );
  always @* if (!rst) begin
    assert (moves == (activations_valid && activations_ready));
    if (weights_valid && activations_valid && results_ready) assert (moves);
  end
endmodule
