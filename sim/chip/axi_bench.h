// A memory on AXI4 with the benchmark's delays, and a host that goes by the generated header.
// Beat k of a read is delayed as if it had been asked for k cycles after its burst. A read sees memory as it is when
// its burst is accepted, and a write happens only with its response: the worst order that AXI allows.

#pragma once

#include "board.h"
#include "kpu.h"

class Bench : public Board {
public:
    // The image lies high, and at an odd page, so that the base must be added, not just joined on.
    static constexpr uint64_t BASE = (uint64_t(1) << (ADDRESS_BITS - 3)) + 3 * KPU_BASE_ALIGNMENT;

    using Board::Board;

    void power_up() {
        chip.s_axil_awvalid = chip.s_axil_wvalid = chip.s_axil_arvalid = chip.m_axi_rvalid = chip.m_axi_bvalid = 0;
        chip.m_axi_rresp = chip.m_axi_bresp = chip.m_axi_rid = chip.m_axi_bid = 0;
        chip.s_axil_bready = chip.s_axil_rready = 1;
        chip.s_axil_wstrb = 0xF;
        reset();
    }

    void decode(Run& run) {
        Outcome& outcome = run.outcome;
        set(run, KPU_BASE, uint32_t(BASE));
        set(run, KPU_BASE + 4, BASE >> 32);
        set(run, KPU_INTERRUPT_ENABLE, KPU_INTERRUPT_END);
        set(run, KPU_INTERRUPT, KPU_INTERRUPT_END);
        set(run, KPU_CONTROL, KPU_CONTROL_START);
        await_interrupt(run);
        if (!outcome.failure.empty()) return;
        if (!replies.empty() || !addresses.empty() || !beats.empty() || !writes.empty())
            outcome.failure = "the chip interrupted with a burst still open";
        outcome.response = get(run, KPU_ANSWER);
        if (get(run, KPU_STATUS) != KPU_STATUS_DONE) outcome.failure = "the status register does not say done";
        if (get(run, KPU_CYCLES) != uint32_t(outcome.cycles - CYCLES_TO_INTERRUPT) ||
            get(run, KPU_READ_BEATS) != uint32_t(outcome.reads) || get(run, KPU_WRITE_BEATS) != uint32_t(outcome.writes))
            outcome.failure = "a counter differs from what happened on the bus";
    }

    void await_interrupt(Run& run) {
        while (run.outcome.failure.empty() && !cycle(run, true).interrupts) {}
    }

    void set(Run& run, unsigned offset, uint32_t word) {
        chip.s_axil_awaddr = offset;
        chip.s_axil_wdata = word;
        chip.s_axil_awvalid = chip.s_axil_wvalid = 1;
        await(run, &Seen::takes_write);
        chip.s_axil_awvalid = chip.s_axil_wvalid = 0;
    }

    uint32_t get(Run& run, unsigned offset) {
        chip.s_axil_araddr = offset;
        chip.s_axil_arvalid = 1;
        await(run, &Seen::takes_read);
        chip.s_axil_arvalid = 0;
        return await(run, &Seen::replies).word;
    }

private:
    static constexpr int CYCLES_TO_INTERRUPT = 2, REGISTER_PATIENCE = 100;

    struct Burst {
        uint64_t address, length;
    };
    struct Beat {
        Bytes data, strobes;
        bool last;
    };
    struct Write {
        uint64_t due, address;
        std::vector<Beat> beats;
    };
    struct Seen {
        bool interrupts, takes_write, takes_read, replies;
        uint32_t word;
    };

    Seen await(Run& run, bool Seen::*event) {
        for (int waited = 0; waited < REGISTER_PATIENCE; waited++)
            if (const Seen seen = cycle(run, false); seen.*event) return seen;
        run.outcome.failure = "the control block hung";
        return {};
    }

    Seen cycle(Run& run, bool running) {
        chip.m_axi_arready = accepts();
        chip.m_axi_awready = accepts();
        chip.m_axi_wready = accepts();
        chip.m_axi_bvalid = !writes.empty() && writes.front().due <= now;
        chip.m_axi_rvalid = !replies.empty() && replies.front().first.due <= now;
        if (chip.m_axi_rvalid) {
            std::memcpy(bytes(chip.m_axi_rdata), replies.front().first.data, PORT_BYTES);
            chip.m_axi_rlast = replies.front().second;
        }
        settle();
        const bool reads = serve_reads(run), sends = serve_writes(run);
        if (running) record(run, reads, sends);
        const Seen seen{bool(chip.irq), chip.s_axil_awready && chip.s_axil_wready, bool(chip.s_axil_arready),
                        bool(chip.s_axil_rvalid), chip.s_axil_rdata};
        tick();
        now++;
        return seen;
    }

    Burst checked(Run& run, uint64_t address, unsigned last_beat, unsigned size) {
        if (address % KPU_BASE_ALIGNMENT + (last_beat + 1) * PORT_BYTES > 4096)
            run.outcome.failure = "a burst crosses a 4 KB boundary";
        if (1u << size != PORT_BYTES) run.outcome.failure = "a burst is not as wide as the port";
        return {address - BASE, last_beat + 1u};
    }

    bool serve_reads(Run& run) {
        const bool replied = chip.m_axi_rvalid && chip.m_axi_rready;
        if (replied) replies.pop_front();
        check_held(run, held_ar, chip.m_axi_arvalid, chip.m_axi_arready, joined(chip.m_axi_araddr, chip.m_axi_arlen));
        if (chip.m_axi_arvalid && chip.m_axi_arready) {
            const Burst burst = checked(run, chip.m_axi_araddr, chip.m_axi_arlen, chip.m_axi_arsize);
            for (uint64_t k = 0; k < burst.length; k++)
                replies.emplace_back(read(run, burst.address + k * PORT_BYTES, now + k + delay()), k + 1 == burst.length);
        }
        return replied;
    }

    bool serve_writes(Run& run) {
        if (chip.m_axi_bvalid && chip.m_axi_bready) {
            uint64_t address = writes.front().address;
            for (const Beat& beat : writes.front().beats) {
                write(run, address, beat.data.data(), beat.strobes.data());
                address += PORT_BYTES;
            }
            writes.pop_front();
        }
        check_held(run, held_aw, chip.m_axi_awvalid, chip.m_axi_awready, joined(chip.m_axi_awaddr, chip.m_axi_awlen));
        check_held(run, held_w, chip.m_axi_wvalid, chip.m_axi_wready,
                   joined(chip.m_axi_wdata, chip.m_axi_wstrb, chip.m_axi_wlast));
        if (chip.m_axi_awvalid && chip.m_axi_awcache & 1)
            run.outcome.failure = "a write is bufferable, so its response does not show that it has reached memory";
        if (chip.m_axi_awvalid && chip.m_axi_awready)
            addresses.push_back(checked(run, chip.m_axi_awaddr, chip.m_axi_awlen, chip.m_axi_awsize));
        const bool sends = chip.m_axi_wvalid && chip.m_axi_wready;
        if (sends) beats.push_back({joined(chip.m_axi_wdata), joined(chip.m_axi_wstrb), bool(chip.m_axi_wlast)});
        if (!addresses.empty() && beats.size() >= addresses.front().length) {
            const auto end = beats.begin() + addresses.front().length;
            for (auto beat = beats.begin(); beat != end; beat++)
                if (beat->last != (beat + 1 == end)) run.outcome.failure = "wlast is not on a burst's last beat";
            writes.push_back({now + delay(), addresses.front().address, {beats.begin(), end}});
            beats.erase(beats.begin(), end);
            addresses.pop_front();
        }
        return sends;
    }

    uint64_t now = 0;
    std::deque<std::pair<Reply, bool>> replies;
    std::deque<Burst> addresses;
    std::deque<Beat> beats;
    std::deque<Write> writes;
    Bytes held_ar, held_aw, held_w;
};
