// Under any commands and stalls, a step gives one output, and a save or load moves exactly one head's four words.
module proof (input clk, again, state_out_ready, outputs_ready);
  localparam STEP = 0, SAVE = 2, LOAD = 3;
  wire rst, commands_valid, commands_ready, state_in_valid, state_in_ready, state_out_valid, outputs_valid;
  wire [1:0] op;
  wire commands_head, commands_commit, outputs_overflow;
  (* anyseq *) reg [15:0] commands_q, commands_k, commands_v;
  (* anyseq *) reg [9:0] commands_q_exponent, commands_k_exponent, commands_v_exponent, state_in_exponents;
  (* anyseq *) reg [23:0] commands_alpha;
  (* anyseq *) reg [11:0] commands_beta, state_in_mantissas;
  resets resets (.*);
  producer #(4) commands (clk, rst, commands_ready, commands_valid, {op, commands_head, commands_commit});
  producer words (clk, rst, state_in_ready, state_in_valid);
  kda unit (
    .commands_op(op), .state_out_mantissas(), .state_out_exponents(), .outputs_mantissas(), .outputs_exponent(), .*
  );
  // The unit never looks at whether its queue of two destinations has room or entries.
  (* hierconn *) wire \unit.steps.inlet_valid , \unit.steps.outlet_ready , \unit.core.state_out_valid ;
  (* hierconn *) wire [1:0] \unit.steps.level ;

  wire done = commands_valid && commands_ready;
  wire saves = state_out_valid && state_out_ready, loads = state_in_valid && state_in_ready;
  reg [2:0] earlier = 0;
  wire [2:0] moved = earlier + (saves || loads);
  always @(posedge clk) earlier <= rst || done ? 0 : moved;
  always @* if (!rst) begin
    if (state_out_valid) assert (commands_valid && op == SAVE);
    if (loads) assert (commands_valid && op == LOAD);
    if (done) assert (moved == (op == SAVE || op == LOAD ? 4 : 0));
    if (\unit.steps.inlet_valid ) assert (\unit.steps.level < 2 || \unit.steps.outlet_ready );
    if (\unit.core.state_out_valid ) assert (\unit.steps.level > 0);
  end
  soon #(10) ends (clk, rst, commands_valid && state_in_valid && state_out_ready && outputs_ready && !done);
  in_order #(1, 2, 4) outputs (clk, rst, done && op == STEP, 1'b0, 1'b1, outputs_valid, outputs_ready, 1'b0);
endmodule
