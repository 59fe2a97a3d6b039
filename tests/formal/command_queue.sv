// A command is permitted exactly when it is the oldest and has had all the pulses that it was owed, and stays as it came.
// With LEADS, the engine sees it as soon as it is the oldest unseen one. Otherwise seeing it is its permit.
// The solver picks one command to follow, so the proof covers them all.
module proof #(parameter DEPTH = 2) (
  input clk, again, inlet_valid, outlet_ready, accepts, picks, input [1:0] inlet_payload, finished, input [7:0] owed
);
  wire rst, inlet_ready, outlet_valid, permits_valid, permits_ready;
  wire [1:0] outlet_payload;
  resets resets (.*);
  queue queue (.*);
  holds #(2) outlet (clk, rst, outlet_valid, outlet_ready, outlet_payload);

  reg following = 0, has_waited = 0;
  reg [3:0] count = 0, ahead = 0, first = 0, second = 0, seen = 0;
  reg [1:0] followed = 0;
  wire enters = inlet_valid && inlet_ready, sees = outlet_valid && outlet_ready, starts = !following && enters && picks;
`ifdef LEADS
  assign permits_ready = accepts && (seen > 0 || sees);
  always @* if (!rst) assert (outlet_valid == (count > seen));
`else
  assign permits_valid = outlet_valid, permits_ready = outlet_ready;
`endif
  wire leaves = permits_valid && permits_ready, its_turn = following && ahead == 0;
  wire [3:0] first_now = starts ? owed[3:0] : first, second_now = starts ? owed[7:4] : second;
  always @(posedge clk) begin
    count <= count + enters - leaves;
    seen <= seen + sees - leaves;
    first <= finished[0] && first_now != 0 ? first_now - 1'd1 : first_now;
    second <= finished[1] && second_now != 0 ? second_now - 1'd1 : second_now;
    has_waited <= its_turn && !permits_valid && count == DEPTH;
    if (starts) {following, ahead, followed} <= {1'b1, count - leaves, inlet_payload};
    else if (its_turn && leaves) following <= 0;
    else if (following && leaves) ahead <= ahead - 1'd1;
    if (rst) {count, seen, following} <= 0;
  end
  always @* if (!rst) begin
    assert (inlet_ready == (count < DEPTH));
    if (permits_valid) assert (count > 0);
    if (its_turn) assert (permits_valid == (first == 0 && second == 0));
    if (following && ahead == seen) assert (outlet_payload == followed);
  end
  must_reach example (!rst && has_waited && its_turn && leaves);
endmodule
