// An engine behind its queue, which offers any `command` at any time while fewer than UNFINISHED are unfinished.
// With LEADS, each command's permit comes at any time too. `included.svh` makes the command's fields of its bits.
`include "ports.svh"
resets resets (.*);

wire has_command;
wire [COMMAND_BITS-1:0] command;
reg [3:0] unfinished = 0;
producer #(COMMAND_BITS) commands (clk, rst, commands_ready, has_command, command);
assign commands_valid = has_command && unfinished < UNFINISHED;
wire takes = commands_valid && commands_ready;
always @(posedge clk) unfinished <= rst ? 0 : unfinished + takes - finished;

`ifdef LEADS
wire has_permit;
reg [3:0] unpermitted = 0;
producer permits (clk, rst, permits_ready, has_permit);
assign permits_valid = has_permit && (unpermitted > 0 || commands_valid);
wire is_permitted = permits_valid, takes_permit = permits_valid && permits_ready;
always @(posedge clk) unpermitted <= rst ? 0 : unpermitted + takes - takes_permit;
// The queue's own proof assumes this.
always @* if (!rst && takes_permit) assert (unpermitted > 0 || takes);
`else
wire is_permitted = commands_valid, takes_permit = takes;
wire [3:0] unpermitted = 0;
`endif
`include "included.svh"
