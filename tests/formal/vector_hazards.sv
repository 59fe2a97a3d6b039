// Three commands at a time, of one beat and with any finish, read and write two rows. Reads may wait for any time.
// The operands that a lane gets are those that it would get if each command had ended before the next began.
// The arithmetic gives any results, and one bit of the first element stands for all. The solver picks the command.
module proof #(parameter WRITE = 2, LANE = 1, BYPASSES = 0) (input clk, again, picks, input [1:0] noise);
  localparam COMMAND_BITS = 9, UNFINISHED = 3;
  localparam [1:0] FROM_SCRATCH = 1;
  `include "engine.svh"
  wire a_row, b_row, result_row, a_broadcasts, b_broadcasts, reduced_lane;
  wire [2:0] finish;
  assign {a_row, b_row, result_row, a_broadcasts, b_broadcasts, reduced_lane, finish} = command;
  // An operand is its element, source, two steps, index and address. Addresses have two bits.
  assign commands_a = {a_broadcasts, FROM_SCRATCH, 7'd0, a_row}, commands_b = {b_broadcasts, FROM_SCRATCH, 7'd0, b_row};
  assign commands_result = result_row, commands_first_index = reduced_lane, commands_finish = finish;
  assign write_ready = 1;

  reg [1:0] rows, next_rows, stored = 0, was_read = 0;
  always @* begin
    next_rows = rows;
    if (write_valid && write_strobes[0]) next_rows[write_address[0]] = write_data[0];
  end
  wire [1:0] shown = BYPASSES ? next_rows : rows;
  always @(posedge clk) begin
    rows <= next_rows;
    stored <= {shown[reads_1_address[0]], shown[reads_0_address[0]]};
    was_read <= {reads_1_valid && reads_1_ready, reads_0_valid && reads_0_ready};
  end
  assign {reads_1_data[0], reads_0_data[0]} = was_read & stored | ~was_read & noise;

  // A beat is in the lanes LANE cycles after its start, and is written after WRITE.
  (* hierconn *) wire [25:0] \dut.lane0.a , \dut.lane0.b ;
  reg [2*WRITE-1:0] earlier = 0;
  wire [2*WRITE+1:0] operands = {earlier, \dut.lane0.b [0], \dut.lane0.a [0]};
  reg [WRITE-1:0] started = 0;
  reg following = 0, has_waited = 0;
  reg [1:0] ahead = 0;
  reg [2:0] own = 0;
  wire its_write = following && ahead == 0 && finished;
  always @(posedge clk) begin
    {earlier, started} <= {operands[2*WRITE-1:0], WRITE'({started, takes_permit})};
    if (!following && takes && picks)
      {following, ahead, own} <= {1'b1, 2'(unfinished - finished), result_row, b_row, a_row};
    else if (following && finished) {following, ahead} <= {ahead != 0, ahead - 1'd1};
    if (following && is_permitted && !takes_permit) has_waited <= 1;
    if (rst) {following, started, has_waited} <= 0;
  end
  always @* if (!rst) begin
    if (reads_0_valid || reads_1_valid) assert (is_permitted);
    assert (finished == started[WRITE-1] && write_valid == finished);
    if (its_write) assert (write_address == own[2] && operands[2*(WRITE-LANE) +: 2] == {rows[own[1]], rows[own[0]]});
  end
  must_reach example (!rst && has_waited && its_write && rows[own[1]] != rows[own[0]]);
endmodule
