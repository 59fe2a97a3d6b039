// A row of 16 two-bit mantissas is made of the next beats of COUNT, and each beat is used exactly once.
module proof #(parameter COUNT = 4, SOURCE = 1, SOURCE_BITS = 4, ROW_BITS = 4, ELEMENT_BITS = 28, SPARE_BITS = 18) (
  input clk, again, takes, input [SOURCE_BITS-1:0] other_source
);
  wire rst, beats_valid, beats_ready, asks, valid, request_last_row;
  wire [2*COUNT-1:0] beats_mantissas;
  wire [9:0] beats_exponent = 0;
  wire [3:0] last_lane;
  wire [16*ELEMENT_BITS-1:0] row;
  wire request_taken = takes && (valid || !asks);
  wire uses = asks && request_taken, moves = beats_valid && beats_ready;
  wire [4:0] request_live = request_last_row ? last_lane + 5'd1 : 5'd16;
  wire [SOURCE_BITS-1:0] request_source = asks ? SOURCE : other_source == SOURCE ? 0 : other_source;
  reg [ROW_BITS-1:0] request_row = 0;
  resets resets (.*);
  producer #(2 * COUNT) beats (clk, rst, beats_ready, beats_valid, beats_mantissas);
  producer #(5) requests (clk, rst, uses, asks, {request_last_row, last_lane});
  rows rows (.*);
  always @(posedge clk) if (rst || uses) request_row <= rst || request_last_row ? 0 : request_row + 1'd1;

  // One lane stands for all. `filled` counts the row's lanes that earlier beats gave, and `spent` those of this
  // beat that earlier rows took.
  (* anyconst *) reg [3:0] lane;
  reg [5:0] filled = 0, spent = 0;
  reg [1:0] kept = 0;
  wire [1:0] due = lane < filled ? kept : beats_mantissas >> 2 * (spent + lane - filled);
  wire [1:0] given = row >> ELEMENT_BITS * lane + SPARE_BITS;
  wire completes = filled + COUNT >= request_live;
  always @(posedge clk) begin
    if (moves) kept <= due;
    filled <= rst || uses ? 0 : moves ? filled + COUNT : filled;
    spent <= rst || moves ? 0 : uses ? spent + 16 : spent;
  end
  always @* if (!rst) begin
    if (asks) assert (valid == (beats_valid && completes));
    assert (moves == (asks && beats_valid && (!completes || uses && (request_last_row || spent + 16 >= COUNT))));
    if (uses && lane < request_live) assert (given == due);
  end
  must_reach example (!rst && uses && request_row == 1 && lane == 15 && !request_last_row && due == 2);
endmodule
