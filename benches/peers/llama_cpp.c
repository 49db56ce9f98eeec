/* Does with llama.cpp what `chat --raw --endless --temperature 0` does, and reports it alike.
 * usage: llama_cpp MODEL PROMPT TOKENS RUNS THREADS LOGITS
 * LOGITS is a file for the floats that follow the prompt. */

#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "cannot %s\n", what);
    exit(1);
}

static llama_token likeliest(struct llama_context *context, llama_token *tokens, int count, int all) {
    require(llama_decode(context, llama_batch_get_one(tokens, count)) == 0, "decode");
    const float *logits = llama_get_logits_ith(context, -1);
    llama_token best = 0;
    float most = logits[0];
    for (llama_token token = 1; token < all; token++) {
        if (logits[token] > most) most = logits[best = token];
    }
    return best;
}

int main(int count, char **arguments) {
    require(count == 7, "run without six arguments");
    const int answer = atoi(arguments[3]), runs = atoi(arguments[4]), bytes = (int)strlen(arguments[2]);
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(arguments[1], llama_model_default_params());
    require(model, "load the model");
    const struct llama_vocab *vocabulary = llama_model_get_vocab(model);
    const int all = llama_vocab_n_tokens(vocabulary);
    llama_token *prompt = malloc((size_t)(bytes + 1) * sizeof *prompt);
    const int length = llama_tokenize(vocabulary, arguments[2], bytes, prompt, bytes + 1, true, true);

    struct llama_context_params settings = llama_context_default_params();
    settings.n_ctx = (uint32_t)(length + answer);
    settings.n_threads = settings.n_threads_batch = atoi(arguments[5]);
    struct llama_context *context = llama_init_from_model(model, settings);
    require(context, "make a context");
    for (int run = 0; run <= runs; run++) {
        llama_memory_clear(llama_get_memory(context), false);
        const double start = now();
        llama_token token = likeliest(context, prompt, length, all);
        const double first = now();
        if (run == 0) {
            FILE *file = fopen(arguments[6], "wb");
            require(file && fwrite(llama_get_logits_ith(context, -1), sizeof(float), (size_t)all, file) &&
                        fclose(file) == 0,
                    "write the logits");
        }
        for (int made = 1; made < answer; made++) token = likeliest(context, &token, 1, all);
        fprintf(stderr, "prompt of %d tokens at %.1f a second, then %d tokens at %.1f a second\n", length,
                length / (first - start), answer - 1, (answer - 1) / (now() - first));
    }
}
