#include "graph/dim.h"

#include <gtest/gtest.h>

#include <random>

namespace sardonyx {
namespace {

TEST(Dim, EqualExpressionsAreOne) {
  SymbolTable symbols;
  const Dim n = symbols.new_input_symbol("n");
  const Dim m = symbols.new_input_symbol("m");
  EXPECT_TRUE((n + m) * (n - m) == n * n - m * m);
  EXPECT_TRUE(floor_div(n * m * 384, m * 12) == n * 32);
  EXPECT_TRUE(floor_div(n - 1, 2) + 1 == ceil_div(n, 2));
  EXPECT_TRUE(broadcast(broadcast({n}, {m}), {n}) == broadcast({m}, {n}));
  EXPECT_TRUE(min(n, n + m) == n);
  EXPECT_EQ(to_text(n * 2 - 1), "2*n-1");
}

TEST(Dim, NothingElseIsEqual) {
  SymbolTable symbols;
  const Dim n = symbols.new_input_symbol("n");
  EXPECT_FALSE(n == symbols.new_input_symbol("n"));
  EXPECT_FALSE(floor_div(n, 2) * 2 == n);
  EXPECT_FALSE(Dim::unknown() == Dim::unknown());
  EXPECT_FALSE((n - 1).is_nonnegative());
}

TEST(Dim, OverflowIsAnError) {
  EXPECT_THROW(Dim(int64_t{1} << 62) * 4, Error);
  EXPECT_THROW(floor_div(1, 0), Error);
}

TEST(Dim, SymbolicArithmeticAgreesWithNumbers) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  for (int trial = 0; trial < 500; ++trial) {
    SymbolTable symbols;
    const auto value = static_cast<int64_t>(random() % 20);
    std::vector<std::pair<Dim, Dim>> made{{symbols.new_symbol(), value}, {3, 3}, {-2, -2}};
    for (int step = 0; step < 6; ++step) {
      const auto [a, a_number] = made[random() % made.size()];
      const auto [b, b_number] = made[random() % made.size()];
      const auto divisor = static_cast<int64_t>(random() % 4 + 1);
      const std::pair<Dim, Dim> choices[] = {
          {a + b, a_number + b_number},          {a - b, a_number - b_number},
          {a * made[0].first, a_number * value}, {min(a, b), min(a_number, b_number)},
          {max(a, b), max(a_number, b_number)},  {floor_div(a, divisor), floor_div(a_number, divisor)}};
      const auto& [symbolic, number] = made.emplace_back(choices[random() % std::size(choices)]);
      ASSERT_EQ(symbolic.estimate(static_cast<double>(value)), number.number()) << to_text(symbolic);
      ASSERT_TRUE(!symbolic.is_nonnegative() || number.number() >= 0) << to_text(symbolic);
    }
  }
}

TEST(Dim, AnExpressionTooLargeToSpellOutStillHasAValue) {
  SymbolTable symbols;
  const Dim n = symbols.new_input_symbol("n");
  Dim symbolic = n;
  Dim number = 1000;
  for (int step = 0; step < 200; ++step) {
    symbolic = min(floor_div(symbolic * 3, 2), n + step);
    number = min(floor_div(number * 3, 2), 1000 + step);
  }
  SymbolValues values{1000};
  symbols.derive(values);
  ASSERT_TRUE(symbolic.follows_from_inputs());
  EXPECT_EQ(symbolic.value_for(values), number.number());
  EXPECT_LT(to_text(symbolic).size(), 1000);
  EXPECT_FALSE((symbolic + symbols.new_symbol()).follows_from_inputs());
}

}  // namespace
}  // namespace sardonyx
