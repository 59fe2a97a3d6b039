// What the harnesses are made of.

// A second run, with WITNESS, must fail here. That shows the assertions to have had something to check.
module must_reach (input reached);
`ifdef WITNESS
  always @* assert (!reached);
`endif
endmodule

// A reset at the start, and again at any time.
module resets (input clk, input again, output rst);
  reg started = 0;
  always @(posedge clk) started <= 1;
  assign rst = !started || again;
endmodule

// In the first cycle, no reset has acted yet.
module one_access (input clk, we, re);
  reg started = 0;
  always @(posedge clk) started <= 1;
  always @* if (started) assert (!(we && re));
endmodule

// Offers any beats at any times, and holds each until it moves.
module producer #(parameter WIDTH = 1) (input clk, rst, ready, output valid, output [WIDTH-1:0] payload);
  (* anyseq *) reg offers;
  (* anyseq *) reg [WIDTH-1:0] fresh;
  reg waiting = 0;
  reg [WIDTH-1:0] held = 0;
  assign valid = waiting || offers, payload = waiting ? held : fresh;
  always @(posedge clk) {waiting, held} <= {valid && !ready && !rst, payload};
endmodule

// A beat that waits is still there in the next cycle, unchanged.
module holds #(parameter WIDTH = 1) (input clk, rst, valid, ready, input [WIDTH-1:0] payload, output reg waited = 0);
  reg [WIDTH-1:0] earlier = 0;
  always @(posedge clk) {waited, earlier} <= {valid && !ready && !rst, payload};
  always @* if (waited && !rst) assert (valid && payload == earlier);
endmodule

// `awaited` is never high for more than CYCLES in a row.
module soon #(parameter CYCLES = 1) (input clk, rst, awaited);
  reg [$clog2(CYCLES+2)-1:0] waited = 0;
  always @(posedge clk) waited <= awaited && !rst ? waited + 1'd1 : 0;
  always @* assert (waited <= CYCLES);
endmodule

// One beat leaves for each that enters, in order, with at most MOST between, and each is offered within CYCLES
// of `unblocked` time. The solver picks one beat to follow, so the proof covers them all.
// Its example is that beat leaving after FULL were between.
module in_order #(parameter WIDTH = 1, MOST = 1, CYCLES = 1, FULL = MOST) (
  input clk, rst, enters, input [WIDTH-1:0] entering, input unblocked, valid, ready, input [WIDTH-1:0] leaving,
  output reg [$clog2(MOST+2)-1:0] count = 0
);
  (* anyseq *) reg picks;
  reg following = 0, was_full = 0;
  reg [$clog2(MOST+2)-1:0] ahead = 0;
  reg [WIDTH-1:0] followed = 0;
  wire leaves = valid && ready, its_turn = following && ahead == 0;
  always @(posedge clk) begin
    count <= count + enters - leaves;
    was_full <= was_full || count == FULL;
    if (!following && enters && picks) {following, ahead, followed} <= {1'b1, count - leaves, entering};
    else if (its_turn && leaves) following <= 0;
    else if (following && leaves) ahead <= ahead - 1'd1;
    if (rst) {count, following, was_full} <= 0;
  end
  always @* if (!rst) begin
    assert (count <= MOST);
    if (valid) assert (count > 0);
    if (valid && its_turn) assert (leaving == followed);
  end
  soon #(CYCLES) offered (clk, rst, count > 0 && unblocked && !valid);
  must_reach example (!rst && was_full && its_turn && leaves);
endmodule

// Takes up to two reads, and answers them in order after any delays. A beat is the one at `address`.
module read_port #(parameter BITS = 4) (
  input clk, rst, reads_valid, input [BITS-1:0] reads_payload, input beats_ready,
  output reads_ready, beats_valid, output reg [BITS-1:0] address = 0, output is_prompt, is_idle
);
  (* anyseq *) reg accepts, answers;
  reg [1:0] count = 0;
  reg [BITS-1:0] second = 0;
  reg waiting = 0;
  assign reads_ready = accepts && count < 2, beats_valid = count > 0 && (answers || waiting);
  assign is_prompt = accepts && answers, is_idle = count == 0;
  wire asks = reads_valid && reads_ready, gives = beats_valid && beats_ready;
  always @(posedge clk) begin
    count <= rst ? 0 : count + asks - gives;
    waiting <= !rst && beats_valid && !beats_ready;
    if (gives || count == 0) address <= count == 2 ? second : reads_payload;
    if (asks) second <= reads_payload;
  end
  holds #(BITS) reads (clk, rst, reads_valid, reads_ready, reads_payload);
endmodule
