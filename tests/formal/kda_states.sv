// Every pass takes the same kept head through the unit, which may stall at will and hold any number of words.
// Each word that the unit gets is the one that it gave in the pass before, and each pass ends with its last word.
module proof #(parameter WORDS = 4) (input clk, again, answers);
  `include "ports.svh"
  localparam KEPT = 2;
  resets resets (.*);
  producer passes (clk, rst, passes_ready, passes_valid);
  assign passes_source = KEPT, passes_sink = KEPT, passes_kept = 0, passes_steps = 1;

  reg [WORDS-1:0] head = 0, is_known = 0;
  reg [$clog2(WORDS)-1:0] old_at = 0, new_at = 0;
  reg [3:0] in_unit = 0;
  assign new_words_valid = answers && in_unit > 0;
  wire enters = old_words_valid && old_words_ready, leaves = new_words_valid && new_words_ready;
  always @(posedge clk) begin
    if (leaves) head <= head & ~(1'b1 << new_at) | new_words_payload[0] << new_at;
    if (leaves) is_known <= is_known | 1'b1 << new_at;
    {old_at, new_at, in_unit} <= {old_at + enters, new_at + leaves, in_unit + enters - leaves};
    if (rst) {old_at, new_at, in_unit, is_known} <= 0;
  end
  always @* if (!rst) begin
    if (old_words_valid) assert (in_unit < WORDS);
    if (old_words_valid && is_known[old_at]) assert (old_words_payload[0] == head[old_at]);
    assert ((endings_valid && endings_ready) == (leaves && new_at == WORDS - 1));
  end
  soon #(2 * WORDS + 4) takes_more (
    clk, rst, passes_valid && !passes_ready && old_words_ready && answers && endings_ready
  );
  must_reach example (!rst && &is_known && enters && in_unit == WORDS - 1);
endmodule
