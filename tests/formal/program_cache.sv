// Under any delays and any jumps among four lines, the cache shows each step in turn, with the word that memory has.
// It shows none of an image without the signature, and is idle only when no beat is still to come.
// The solver marks one byte of the memory. Each byte's bit 1 says whether it is that one, and bit 0 is the signature.
module proof (input clk, again, is_done, jumps, input [2:0] target);
  `include "ports.svh"
  resets resets (.*);
  (* anyconst *) reg [2:0] marked;
  (* anyconst *) reg is_signed;
  wire [3:0] address;
  wire is_prompt, is_idle;
  read_port memory (.*);
  assign beats_payload = {marked != 0 && address == marked, is_signed};

  reg [2:0] step = 1;
  reg went_back = 0;
  assign instructions_done = instructions_valid && is_done, instructions_target = target;
  assign instructions_jumps = instructions_done && (jumps || &step);
  always @(posedge clk) begin
    if (instructions_done) step <= instructions_jumps ? target : step + 1'd1;
    if (instructions_jumps && step >= 6 && target < 2) went_back <= 1;
    if (rst) {step, went_back} <= {3'd1, 1'b0};
  end
  always @* if (!rst) begin
    if (instructions_valid) begin
      assert (is_signed && instructions_step == step);
      assert (instructions_word_byte[1] == (marked != 0 && step == marked));
    end
    if (refuses) assert (!is_signed);
    assert (idle == (is_idle && !reads_valid));
    assert (beats_ready);
  end
  soon #(15) shows (clk, rst, is_prompt && !stops && !instructions_valid && !refuses);
  must_reach example (!rst && went_back && instructions_valid && instructions_word_byte[1]);
endmodule
