// Five ports of two banks ask for any rows, in the order write, read, read, write, read. Each bank serves the first
// read and the first write, or with one port the first of either, and a later read of the same row shares the first.
// A read gives what was last written. The solver picks a row, and one bit of its second element stands for all.
module proof #(parameter PORTS = 2, BYPASSES = 0) (input clk);
  `include "ports.svh"
  localparam [4:0] READS = 5'b10110;
  localparam BIT = 32;
  wire [4:0] valid = {reads_2_valid, writes_1_valid, reads_1_valid, reads_0_valid, writes_0_valid};
  wire [4:0] ready = {reads_2_ready, writes_1_ready, reads_1_ready, reads_0_ready, writes_0_ready};
  wire [19:0] rows = {reads_2_address, writes_1_address, reads_1_address, reads_0_address, writes_0_address};
  wire [4:0] read_bits = {reads_2_data[BIT], 1'b0, reads_1_data[BIT], reads_0_data[BIT], 1'b0};

  (* anyconst *) reg [3:0] row;
  wire [4:0] touches;
  for (genvar at = 0; at < 5; at++) begin
    reg is_served;
    always @* begin
      is_served = 1;
      for (integer rival = at - 1; rival >= 0; rival--)
        if (valid[rival] && rows[4*rival] == rows[4*at] && (PORTS == 1 || READS[rival] == READS[at]))
          is_served = READS[rival] && READS[at] && rows[4*rival +: 4] == rows[4*at +: 4];
      if (valid[at]) assert (ready[at] == is_served);
    end
    assign touches[at] = valid[at] && ready[at] && rows[4*at +: 4] == row;
  end

  wire first_writes = touches[0] && writes_0_strobes[1], second_writes = touches[3] && writes_1_strobes[1];
  reg is_known = 0, held = 0, expected = 0;
  reg [4:0] answers = 0;
  wire will_be_known = is_known || first_writes || second_writes;
  wire will_hold = first_writes ? writes_0_data[BIT] : second_writes ? writes_1_data[BIT] : held;
  always @(posedge clk) begin
    {is_known, held} <= {will_be_known, will_hold};
    answers <= (BYPASSES ? will_be_known : is_known) ? touches & READS : 0;
    expected <= BYPASSES ? will_hold : held;
  end
  always @* assert ((answers & (read_bits ^ {5{expected}})) == 0);
  must_reach example (answers == READS && expected);
endmodule
