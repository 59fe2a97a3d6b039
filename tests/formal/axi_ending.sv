// A chip on AXI, with any host and a memory that stalls and fails at will. Up to two reads and two writes are open.
// The chip's `writes_open` is low, a run ends and its `irq` rises only once every write has had its response.
// After a failed write, the chip starts no other, and counts no position.
module proof (input clk, again, responds, replies, address, ends_position);
  `include "ports.svh"
  localparam MOST_OPEN = 2, INTERRUPT_ENABLE = 'h0C, POSITION_BIT = 1;
  wire rst;
  resets resets (.*);
  assign rst_n = !rst;
  (* hierconn *) wire \dut.chip.mem_req_valid , \dut.chip.mem_req_ready , \dut.chip.mem_req_write ;
  (* hierconn *) wire \dut.chip.writes_open , \dut.chip.engines.ends_position , \dut.control.busy ;
  (* hierconn *) wire [12:0] \dut.chip.engines.mem_req_addr ;
  (* hierconn *) wire \dut.chip.engines.mem_rsp_ready ;
  (* hierconn *) wire [47:0] \dut.control.positions ;
  assign \dut.chip.engines.mem_req_addr = address, \dut.chip.engines.mem_rsp_ready = 1;
  // The store engine's proof shows that it ends a position only then.
  assign \dut.chip.engines.ends_position = ends_position && !\dut.chip.writes_open ;
  wire asks = \dut.chip.mem_req_valid && \dut.chip.mem_req_ready , is_busy = \dut.control.busy ;
  wire writes = asks && \dut.chip.mem_req_write , reads = asks && !\dut.chip.mem_req_write ;

  // Beats that the chip gave and the bus has not carried, and bursts whose address or data awaits a response.
  reg [1:0] unsent = 0, addressed = 0, sent = 0, unread = 0, asked = 0;
  assign m_axi_bvalid = responds && addressed > 0 && sent > 0, m_axi_rvalid = replies && asked > 0;
  wire sends = m_axi_wvalid && m_axi_wready, responded = m_axi_bvalid && m_axi_bready;
  wire replied = m_axi_rvalid && m_axi_rready;
  wire is_written = {unsent, addressed, sent, m_axi_awvalid, m_axi_wvalid} == 0;
  wire is_quiet = is_written && {unread, asked, m_axi_arvalid} == 0;
  always @* begin
    if (writes) assume (unsent + sent < MOST_OPEN);
    if (reads) assume (unread < MOST_OPEN);
  end

  reg has_failed = 0, may_count = 0, was_busy = 0, was_odd = 0, hears_positions = 0, has_burst = 0;
  always @(posedge clk) begin
    unsent <= unsent + writes - sends;
    sent <= sent + (sends && m_axi_wlast) - responded;
    addressed <= addressed + (m_axi_awvalid && m_axi_awready) - responded;
    unread <= unread + reads - replied;
    asked <= asked + (m_axi_arvalid && m_axi_arready ? m_axi_arlen[0] + 1 : 0) - replied;
    has_failed <= is_busy && (has_failed || responded && m_axi_bresp[1]);
    {was_busy, was_odd, may_count} <= {is_busy && !rst, \dut.control.positions [0], is_written && !has_failed};
    if (s_axil_awaddr[6:2] == INTERRUPT_ENABLE / 4 && s_axil_wdata[POSITION_BIT]) hears_positions <= 1;
    if (sends && !m_axi_wlast) has_burst <= 1;
    if (rst) {unsent, sent, addressed, unread, asked, has_failed, hears_positions, has_burst} <= 0;
  end
  always @* if (!rst) begin
    if (!\dut.chip.writes_open ) assert (is_written);
    if (!is_busy || irq && !hears_positions) assert (is_quiet);
    if (m_axi_arvalid) assert (m_axi_arlen < MOST_OPEN);
    if (has_failed) assert (!writes);
    if (was_busy && \dut.control.positions [0] != was_odd) assert (may_count);
  end
  must_reach example (!rst && irq && !hears_positions && has_burst && was_odd);
endmodule
