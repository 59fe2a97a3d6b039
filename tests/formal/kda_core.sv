// Under any stalls, a 2 x 2 head's four words and its output each come out exactly once.
module proof (input clk, again, state_out_ready, outputs_ready);
  wire rst, tokens_valid, tokens_ready, state_in_valid, state_in_ready, state_out_valid, outputs_valid;
  wire [15:0] tokens_q, tokens_k, tokens_v, outputs_mantissas;
  wire [9:0] tokens_q_exponent, tokens_k_exponent, tokens_v_exponent, state_in_exponents;
  wire [23:0] tokens_alpha;
  wire [11:0] tokens_beta, state_in_mantissas, state_out_mantissas;
  wire signed [9:0] state_out_exponents, outputs_exponent;
  wire outputs_overflow;
  resets resets (.*);
  producer #(22) words (clk, rst, state_in_ready, state_in_valid, {state_in_mantissas, state_in_exponents});
  producer #(114) tokens (
    clk, rst, tokens_ready, tokens_valid,
    {tokens_q, tokens_k, tokens_v, tokens_q_exponent, tokens_k_exponent, tokens_v_exponent, tokens_alpha, tokens_beta}
  );
  kda core (.*);

  wire takes_word = state_in_valid && state_in_ready, takes_token = tokens_valid && tokens_ready;
  wire is_fed = tokens_valid && state_in_valid;
  reg [1:0] words_taken = 0;
  always @(posedge clk) words_taken <= rst ? 0 : words_taken + takes_word;
  always @* if (!rst) assert (takes_token == (takes_word && words_taken == 3));
  soon #(2) takes (clk, rst, is_fed && state_out_ready && outputs_ready && !takes_word);
  in_order #(1, 4, 3) new_words (
    clk, rst, takes_word, 1'b0, is_fed && outputs_ready, state_out_valid, state_out_ready, 1'b0
  );
  in_order #(1, 2, 4) outputs (
    clk, rst, takes_token, 1'b0, state_out_ready, outputs_valid, outputs_ready, 1'b0
  );
endmodule
