/* Holds a chat, and prints the ids of each reply on a line. `kpugen.flows.run_firmware` runs it on a simulated chip.

   arguments: MOST ENDS DRAWS PROMPT...

   MOST limits a reply's length, and ENDS are the ids that end one. All but MOST are lists of numbers, with spaces
   between them. With no DRAWS the chip takes each argmax. Otherwise the host samples, and those numbers from 0 to 1
   stand in for its random ones in each turn. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kpu_chat.h"

#define LONGEST 1024u

static uint32_t read_ids(char *text, uint32_t *ids)
{
    uint32_t count = 0;
    for (char *end;; text = end) {
        const uint32_t id = (uint32_t)strtoul(text, &end, 10);
        if (end == text) return count;
        if (count == LONGEST) {
            printf("error: give at most %u ids in a list\n", LONGEST);
            exit(1);
        }
        ids[count++] = id;
    }
}

static struct option {
    int32_t logit;
    uint32_t token;
} options[KPU_VOCABULARY];

static int likeliest_first(const void *left, const void *right)
{
    const struct option *a = left, *b = right;
    return a->logit != b->logit ? (a->logit > b->logit ? -1 : 1) : (a->token < b->token ? -1 : 1);
}

static double weight(uint32_t rank)
{
    return exp(((double)options[rank].logit - options[0].logit) * KPU_LOGIT_SCALE);
}

static uint32_t sample(void *context, const volatile int32_t *logits)
{
    char **draws = context;
    double total = 0;
    uint32_t rank;
    for (uint32_t token = 0; token < KPU_VOCABULARY; token++) options[token] = (struct option){logits[token], token};
    qsort(options, KPU_VOCABULARY, sizeof *options, likeliest_first);
    for (rank = 0; rank < KPU_VOCABULARY; rank++) total += weight(rank);
    total *= strtod(*draws, draws);
    for (rank = 0; rank < KPU_VOCABULARY - 1 && (total -= weight(rank)) > 0; rank++) {}
    return options[rank].token;
}

static void print(void *context, uint32_t token)
{
    (void)context;
    printf("%lu ", (unsigned long)token);
}

int firmware(volatile uint32_t *registers, void *image, uint64_t address, uint64_t bytes, int argc, char **argv)
{
    static uint32_t prompt[LONGEST], ends[LONGEST], reply[LONGEST];
    const uint32_t capacity = KPU_MAX_POSITIONS < LONGEST ? KPU_MAX_POSITIONS : LONGEST;
    struct kpu_chat chat;
    struct kpu_turn turn = {.prompt = prompt, .ends = ends, .reply = reply, .hear = print};
    if (argc < 5 || kpu_chat_bytes(capacity) > bytes || kpu_chat_open(&chat, registers, image, address, capacity)) {
        puts("error: give MOST ENDS DRAWS PROMPT..., and enough memory");
        return 1;
    }
    turn.most = (uint32_t)strtoul(argv[1], NULL, 10);
    turn.end_count = read_ids(argv[2], ends);
    turn.choose = *argv[3] ? sample : NULL;
    for (int at = 4; at < argc; at++) {
        char *draws = argv[3];
        turn.context = &draws;
        turn.prompt_length = read_ids(argv[at], prompt);
        const int32_t length = kpu_chat_turn(&chat, &turn);
        if (length < 0) {
            printf("error: the turn failed with %ld\n", (long)length);
            return 1;
        }
        puts("");
    }
    return 0;
}
