// Loads of a word of KDA state, of three bytes, start anywhere in a beat of two.
// However long the words wait, their queue never overflows and no reply is held up. Each is asked for under a permit.
module proof (input clk, again);
  localparam COMMAND_BITS = 1, UNFINISHED = 2;
  `include "engine.svh"
  wire [3:0] address;
  wire is_prompt, is_idle;
  read_port memory (.*);

  (* hierconn *) wire \dut.state_queue.inlet_valid , \dut.state_queue.inlet_ready ;
  always @* if (!rst) begin
    if (\dut.state_queue.inlet_valid ) assert (\dut.state_queue.inlet_ready );
    if (beats_valid) assert (beats_ready);
    if (reads_valid) assert (is_permitted || unfinished > unpermitted);
  end
  must_reach example (!rst && finished && states_valid);
endmodule
