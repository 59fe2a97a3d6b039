// The sequencer and the queues, on any program. An instruction that waits for n commands of the engine AWAITED starts
// only once at most n of those before it are unfinished, and a vector command that waits for no other starts then.
// With BYPASSES, a pulse counts in its own cycle. The solver picks one vector command to follow.
module proof #(parameter AWAITED = 3, BYPASSES = 0) (input clk, again, picks);
  `include "ports.svh"
  localparam VECTOR = 4, SCALAR = 0, MOST_UNFINISHED = 3;
  resets resets (.*);
  (* hierconn *) wire \dut.program_block.instructions_done , \dut.sequencer.ends ;
  (* hierconn *) wire [3:0] \dut.program_block.instructions_word_opcode ;
  (* hierconn *) wire [27:0] \dut.program_block.instructions_word_waits ;
  wire [27:0] waits = \dut.program_block.instructions_word_waits ;
  wire [3:0] allowed = waits[4*AWAITED +: 4];
  wire is_scalar = \dut.program_block.instructions_word_opcode == SCALAR;
`ifdef LEADS
  wire is_permitted = vector_permits_valid, leaves = vector_permits_valid && vector_permits_ready;
`else
  wire is_permitted = vector_commands_valid, leaves = vector_commands_valid && vector_commands_ready;
`endif

  reg [2:0] unfinished = 0;
  reg [3:0] own_allowed = 0;
  reg [1:0] earlier = 0, queued = 0, ahead = 0;
  reg following = 0, waits_for_one = 0, has_waited = 0;
  wire pulse = finished[AWAITED], its_turn = following && ahead == 0;
  always @* if (pulse) assume (unfinished > 0);
  always @(posedge clk) begin
    unfinished <= unfinished + dispatched[AWAITED] - pulse;
    queued <= queued + dispatched[VECTOR] - leaves;
    if (pulse && earlier > 0) earlier <= earlier - 1'd1;
    if (!following && dispatched[VECTOR] && picks) begin
      {following, ahead, own_allowed} <= {1'b1, queued - leaves, allowed};
      earlier <= unfinished - pulse;
      waits_for_one <= &(waits | 28'hF << 4 * AWAITED);
    end else if (following && leaves) {following, ahead} <= {ahead != 0, ahead - 1'd1};
    if (its_turn && !is_permitted && waits_for_one && unfinished == MOST_UNFINISHED) has_waited <= 1;
    if (rst) {unfinished, queued, following, has_waited} <= 0;
  end
  wire is_over = earlier <= own_allowed + (BYPASSES && pulse) + 5'd0;
  always @* if (!rst) begin
    assert (unfinished <= MOST_UNFINISHED);
    if (is_permitted) assert (queued > 0);
    if (its_turn && is_permitted) assert (is_over);
    if (its_turn && waits_for_one && is_over) assert (is_permitted);
    if (is_scalar && \dut.program_block.instructions_done || \dut.sequencer.ends ) assert (unfinished <= allowed);
  end
  must_reach example (!rst && has_waited && its_turn && leaves);
endmodule
