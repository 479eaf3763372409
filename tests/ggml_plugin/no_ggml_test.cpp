#include <gtest/gtest.h>

TEST(Plugin, AgainstARealGgml) { GTEST_SKIP() << "no ggml was found: run scripts/get_llama.sh"; }
