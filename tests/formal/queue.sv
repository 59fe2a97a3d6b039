// A queue gives back what it took, in order, and takes more whenever it has fewer than DEPTH entries.
// One that PASSES_THROUGH shows a beat at once if it is empty. The inlet may do anything, even withdraw a beat.
module proof #(parameter DEPTH = 2, MOST = 2, CYCLES = 0, PASSES_THROUGH = 0) (input clk, again);
  `include "ports.svh"
  resets resets (.*);
  wire [7:0] count;
  wire shows = PASSES_THROUGH && count == 0 && inlet_valid;
  wire enters = inlet_valid && inlet_ready && !(shows && outlet_ready);

  holds #(2) outlet (clk, rst, outlet_valid, outlet_ready, outlet_payload);
  in_order #(2, MOST, CYCLES) order (
    clk, rst, enters, inlet_payload, 1'b1, outlet_valid && !shows, outlet_ready, outlet_payload, count
  );
  always @* if (!rst) begin
    if (count < DEPTH) assert (inlet_ready);
    if (shows) assert (outlet_valid && outlet_payload == inlet_payload);
  end
endmodule
