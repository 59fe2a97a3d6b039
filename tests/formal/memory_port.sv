// Each request reaches the memory once and unchanged, in the order program, loads, writes, weights, except that one
// which the memory has seen keeps its turn. Each reply goes to the client that asked, and at most MOST are awaited.
module proof #(parameter MOST = 4, CYCLES = 1) (input clk, again);
  `include "ports.svh"
  resets resets (.*);
  producer #(2) program_reads (clk, rst, program_reads_ready, program_reads_valid, program_reads_payload);
  producer #(2) load_reads (clk, rst, load_reads_ready, load_reads_valid, load_reads_payload);
  producer #(2) weight_reads (clk, rst, weight_reads_ready, weight_reads_valid, weight_reads_payload);
  producer #(11) writes (clk, rst, writes_ready, writes_valid, {writes_address, writes_strobes, writes_data});
  wire [11:0] request = {mem_req_write, mem_req_addr, mem_req_wstrb, mem_req_wdata};
  wire waited;
  holds #(12) requests (clk, rst, mem_req_valid, mem_req_ready, request, waited);

  wire [3:0] asking = {weight_reads_valid, writes_valid, load_reads_valid, program_reads_valid};
  wire [3:0] served = asking & {weight_reads_ready, writes_ready, load_reads_ready, program_reads_ready};
  wire [2:0] given = {weight_beats_valid, load_beats_valid, program_beats_valid};
  wire is_taken = |(given & {weight_beats_ready, load_beats_ready, program_beats_ready});
  wire sends = mem_req_valid && mem_req_ready, has_reply;
  wire [7:0] awaited;
  producer #(8) replies (clk, rst, mem_rsp_ready, has_reply, mem_rsp_rdata);
  assign mem_rsp_valid = has_reply && awaited > 0;
  in_order #(3, MOST, CYCLES) order (
    clk, rst, sends && !mem_req_write, {served[3], served[1:0]}, mem_rsp_valid, |given, is_taken, given, awaited
  );

  always @* if (!rst) begin
    case (served)
      0: assert (!sends);
      1: assert (sends && !mem_req_write && mem_req_addr == program_reads_payload);
      2: assert (sends && !mem_req_write && mem_req_addr == load_reads_payload);
      4: assert (sends && request == {1'b1, writes_address, writes_strobes, writes_data});
      8: assert (sends && !mem_req_write && mem_req_addr == weight_reads_payload);
      default: assert (0);
    endcase
    if (writes_valid) assert (mem_req_valid);
    if (awaited < 3 && !waited && mem_req_ready) assert (served == (asking & -asking));
    assert (is_taken == (mem_rsp_valid && mem_rsp_ready));
    assert ({program_beats_payload, load_beats_payload, weight_beats_payload} == {3{mem_rsp_rdata}});
  end
endmodule
