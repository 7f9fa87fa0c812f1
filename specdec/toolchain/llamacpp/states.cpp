// llama-states FOLDER [llama-server's flags]: write the hidden states that a DFlash drafter reads.
//
// The first line of FOLDER/chats lists the layers whose inputs are wanted. Each other line is a chat: a name, how many
// of its first states to leave out, and its tokens. FOLDER/NAME gets bfloat16 values, as tokens x layers x hidden size.

#include "arg.h"
#include "common.h"
#include "llama.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>

static std::vector<int32_t> numbers(std::istream && words) {
    return {std::istream_iterator<int32_t>(words), {}};
}

static bool write_states(llama_context * context, const std::vector<int32_t> & layers,
                         std::vector<llama_token> tokens, size_t skipped, const std::filesystem::path & path) {
    const size_t hidden = llama_model_n_embd(llama_get_model(context)), step = llama_n_batch(context);
    std::vector<ggml_bf16_t> row(hidden);
    std::ofstream file(path, std::ios::binary);
    llama_memory_clear(llama_get_memory(context), true);
    for (size_t start = 0; start < tokens.size(); start += step) {
        const size_t end = std::min(start + step, tokens.size());
        if (llama_decode(context, llama_batch_get_one(&tokens[start], int32_t(end - start))) != 0) {
            return false;
        }
        for (size_t token = std::max(start, skipped); token < end; token++) {
            for (const int32_t layer : layers) {
                const float * states = llama_get_embeddings_layer_inp(context, layer);
                ggml_fp32_to_bf16_row_ref(states + (token - start) * hidden, row.data(), hidden);
                file.write(reinterpret_cast<const char *>(row.data()), hidden * sizeof(ggml_bf16_t));
            }
        }
    }
    file.close();
    return file.good();
}

int main(int argc, char ** argv) {
    common_params params;
    if (argc < 2 || !common_params_parse(argc - 1, argv + 1, params, LLAMA_EXAMPLE_SERVER)) {
        return 2;
    }
    params.n_parallel = 1;
    params.warmup = false;
    llama_backend_init();
    const auto loaded = common_init_from_params(params);
    llama_context * context = loaded->context();
    if (!context) {
        return 1;
    }

    const std::filesystem::path folder = argv[1], partial = folder / "partial";
    std::ifstream chats(folder / "chats");
    std::string line, name;
    std::getline(chats, line);
    const auto layers = numbers(std::istringstream(line));
    for (const int32_t layer : layers) {
        llama_set_embeddings_layer_inp(context, layer, true);
    }
    std::cout << "\nllama-states is ready" << std::endl;
    for (size_t skipped; chats >> name >> skipped && std::getline(chats, line);) {
        if (!write_states(context, layers, numbers(std::istringstream(line)), skipped, partial)) {
            std::cerr << "the states of a chat could not be computed or written" << std::endl;
            return 1;
        }
        std::filesystem::rename(partial, folder / name);
        std::cout << "\nllama-states wrote a chat" << std::endl;
    }
    return 0;
}
