// A queue gives back what it took, in order, and takes more whenever it has fewer than DEPTH entries.
// The inlet may do anything, even withdraw a beat.
module proof #(parameter WIDTH = 2, DEPTH = 2, MOST = 2, CYCLES = 0) (
  input clk, again, inlet_valid, outlet_ready, input [WIDTH-1:0] inlet_payload
);
  wire rst, inlet_ready, outlet_valid;
  wire [WIDTH-1:0] outlet_payload;
  wire [7:0] count;
  resets resets (.*);
  queue queue (.*);

  holds #(WIDTH) outlet (clk, rst, outlet_valid, outlet_ready, outlet_payload);
  in_order #(WIDTH, MOST, CYCLES) order (
    clk, rst, inlet_valid && inlet_ready, inlet_payload, 1'b1, outlet_valid, outlet_ready, outlet_payload, count
  );
  always @* if (!rst && count < DEPTH) assert (inlet_ready);
endmodule
