// The benchmark's memory and host, on nano-kpu's ports.

#pragma once

#include "board.h"

class Bench : public Board {
public:
    using Board::Board;

    void power_up() {
        chip.cmd_valid = chip.rsp_ready = chip.mem_req_ready = chip.mem_rsp_valid = 0;
        reset();
    }

    void decode(Run& run) {
        Outcome& outcome = run.outcome;
        std::deque<Reply> replies;
        Bytes waiting;
        chip.cmd_valid = chip.rsp_ready = 1;
        chip.cmd_data = START_COMMAND;
        for (uint64_t now = 0; outcome.failure.empty(); now++) {
            chip.mem_req_ready = accepts();
            chip.mem_rsp_valid = !replies.empty() && replies.front().due <= now;
            if (chip.mem_rsp_valid) std::memcpy(bytes(chip.mem_rsp_rdata), replies.front().data, PORT_BYTES);
            settle();

            check_held(run, waiting, chip.mem_req_valid, chip.mem_req_ready,
                       joined(chip.mem_req_write, chip.mem_req_addr, chip.mem_req_wdata, chip.mem_req_wstrb));
            const bool asks = chip.mem_req_valid && chip.mem_req_ready, starts = chip.cmd_valid && chip.cmd_ready;
            const bool running = !chip.cmd_valid, answers = chip.rsp_valid, writes = asks && chip.mem_req_write;
            if (chip.mem_rsp_valid && chip.mem_rsp_ready) replies.pop_front();
            if (writes) write(run, chip.mem_req_addr, bytes(chip.mem_req_wdata), bytes(chip.mem_req_wstrb));
            else if (asks) replies.push_back(read(run, chip.mem_req_addr, now + delay()));
            if (running) record(run, asks && !writes, writes);
            else if (now > timing.patience) outcome.failure = "the chip took no command";
            if (answers) {
                outcome.response = chip.rsp_data;
                if (!running) outcome.failure = "the chip answered before any command";
                if (asks || !replies.empty()) outcome.failure = "the chip answered with a request still open";
            }
            tick();
            if (starts) chip.cmd_valid = 0;
            if (answers) break;
        }
    }
};
