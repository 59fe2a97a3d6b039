// Under any stalls, each mix of one or two sources of two beats gives exactly two result beats.
module proof (input clk, again, results_ready);
  wire rst, sources_valid, sources_ready, sources_last, queries_valid, queries_ready;
  wire results_valid, results_last, results_overflow;
  wire [7:0] sources_mantissas, queries_mantissas, results_mantissas;
  wire [9:0] sources_exponent, queries_exponent, results_exponent;
  resets resets (.*);

  wire takes = sources_valid && sources_ready, gives = results_valid && results_ready;
  reg second_beat = 0, second_source = 0, second_result = 0;
  wire mix_ends = takes && second_beat && (sources_last || second_source);
  always @(posedge clk) begin
    if (takes) second_beat <= !second_beat;
    if (takes && second_beat) second_source <= !mix_ends;
    if (gives) second_result <= !second_result;
    if (rst) {second_beat, second_source, second_result} <= 0;
  end
  producer #(19) sources (clk, rst, sources_ready, sources_valid, {sources_last, sources_mantissas, sources_exponent});
  producer #(18) queries (clk, rst, queries_ready, queries_valid, {queries_mantissas, queries_exponent});
  attnres engine (.*);

  wire [7:0] mixes;
  in_order #(1, 5, 7) order (
    clk, rst, mix_ends, 1'b0, results_ready, results_valid && results_last, results_ready, 1'b0, mixes
  );
  soon #(4) takes_more (clk, rst, sources_valid && queries_valid && results_ready && !takes);
  always @* if (!rst) begin
    assert (takes == (queries_valid && queries_ready));
    if (results_valid) assert (mixes > 0 && results_last == second_result);
  end
endmodule
