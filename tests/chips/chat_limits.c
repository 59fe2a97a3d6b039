/* Returns the line of the first thing that the driver gets wrong. */

#include "kpu_chat.h"

#define EXPECT(condition) \
    if (!(condition)) return __LINE__

static uint32_t no_token(void *context, const volatile int32_t *logits)
{
    (void)context, (void)logits;
    return KPU_VOCABULARY;
}

int firmware(volatile uint32_t *registers, void *image, uint64_t address, uint64_t bytes, int argc, char **argv)
{
    uint32_t prompt[] = {3, 1, 4, 1, 5, 9, 2}, wrong = KPU_VOCABULARY, first[9], again[9];
    const uint64_t last_page = ((uint64_t)1 << KPU_ADDRESS_BITS) - KPU_BASE_ALIGNMENT;
    struct kpu_chat chat;
    struct kpu_turn turn = {.prompt = prompt, .prompt_length = 7, .reply = first, .most = 9};
    (void)bytes, (void)argc, (void)argv;
    EXPECT(kpu_chat_open(&chat, registers, image, address + 16, 10) == KPU_CHAT_BAD_ARGUMENT);
    EXPECT(kpu_chat_open(&chat, registers, image, last_page, 10) == KPU_CHAT_BAD_ARGUMENT);
    EXPECT(kpu_chat_open(&chat, registers, image, address, KPU_MAX_POSITIONS + 1) == KPU_CHAT_BAD_ARGUMENT);
    EXPECT(kpu_chat_open(&chat, registers, image, address, 10) == 0);
    EXPECT(kpu_chat_turn(&chat, &(struct kpu_turn){.reply = first, .most = 1}) == KPU_CHAT_BAD_ARGUMENT);
    EXPECT(kpu_chat_turn(&chat, &(struct kpu_turn){.prompt = &wrong, .prompt_length = 1}) == KPU_CHAT_BAD_ARGUMENT);
    EXPECT(kpu_chat_turn(&chat, &turn) == 4 && chat.position == 10 && !chat.saturations);
    EXPECT(kpu_chat_turn(&chat, &turn) == KPU_CHAT_FULL);

    /* Other tokens, and a turn that fails, leave other state on the chip and in memory. */
    kpu_chat_reset(&chat);
    turn = (struct kpu_turn){.prompt = prompt + 4, .prompt_length = 3, .reply = again, .most = 2, .choose = no_token};
    EXPECT(kpu_chat_turn(&chat, &turn) == KPU_CHAT_LOST && kpu_chat_turn(&chat, &turn) == KPU_CHAT_LOST);

    /* The first turn again: its prompt in two parts, and its reply in two. */
    kpu_chat_reset(&chat);
    EXPECT(kpu_chat_turn(&chat, &(struct kpu_turn){.prompt = prompt, .prompt_length = 5}) == 0);
    turn = (struct kpu_turn){.prompt = prompt + 5, .prompt_length = 2, .reply = again, .most = 1};
    EXPECT(kpu_chat_turn(&chat, &turn) == 1);
    EXPECT(kpu_chat_turn(&chat, &(struct kpu_turn){.reply = again + 1, .most = 8}) == 3);
    for (int at = 0; at < 4; at++) EXPECT(again[at] == first[at]);

    /* There is no image a page further on. */
    EXPECT(kpu_chat_open(&chat, registers, image, address + KPU_BASE_ALIGNMENT, 10) == 0);
    EXPECT(kpu_chat_turn(&chat, &turn) == KPU_CHAT_LOST);
    return 0;
}
