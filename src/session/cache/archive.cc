#include "session/cache/archive.h"

#include <cstring>

#include "graph/dim_terms.h"

namespace sardonyx::cache {

void Archive::bytes(void* data, size_t size) {
  if (size == 0) return;
  if (!is_reading_) {
    written_.append(static_cast<const char*>(data), size);
    return;
  }
  if (size > unread_.size()) fail("its description ends early");
  std::memcpy(data, unread_.data(), size);
  unread_.remove_prefix(size);
}

size_t Archive::count(size_t written) {
  constexpr uint8_t kLong = 255;
  auto small = static_cast<uint8_t>(std::min<size_t>(written, kLong));
  one(small);
  if (small < kLong) return small;
  one(written);
  return written;
}

void Archive::one(std::string& text) {
  text.resize(count(text.size()));
  bytes(text.data(), text.size());
}

void Archive::one(std::vector<bool>& flags) {
  std::vector<uint8_t> numbers(flags.begin(), flags.end());
  one(numbers);
  flags.assign(numbers.begin(), numbers.end());
}

void Archive::one(Tensor& tensor) {
  ElementType type = tensor.type();
  Shape shape = tensor.shape();
  (*this)(type, shape);
  if (type == ElementType::kUndefined) return;
  if (is_reading_) tensor = Tensor(type, std::move(shape));
  if (!tensor.is_dense()) tensor = tensor.clone();
  if (type != ElementType::kString) return bytes(tensor.raw_data(), tensor.byte_size());
  for (std::string& text : std::span(tensor.data<std::string>(), tensor.size())) one(text);
}

void Archive::one(SymbolTable& symbols) {
  SymbolTable::Interned& table = SymbolTable::Interned::of(symbols);
  auto& [atoms, operation_atoms, expressions] = table;
  std::vector<DimExpression::Polynomial> by_id(expressions.size());
  for (const auto& [terms, expression] : expressions) by_id[expression.id - 1] = terms;
  (*this)(by_id, operation_atoms);
  for (size_t i = 0; is_reading_ && i < by_id.size(); ++i) {
    auto& [terms, expression] = *expressions.try_emplace(std::move(by_id[i])).first;
    expression = {&terms, &table, std::ssize(expressions)};
    expressions_.push_back(&expression);
  }
  atoms.resize(count(atoms.size()));
  for (auto& [operation, operands, name, nonnegative, follows_from_inputs, depth] : atoms)
    (*this)(operation, operands, name, nonnegative, follows_from_inputs, depth);
}

void Archive::one(Dim& size) {
  enum : size_t { kUnknown, kNumber, kFirstExpression };
  const size_t kind =
      count(size.is_unknown()  ? kUnknown
            : size.is_number() ? kNumber
                               : kFirstExpression + static_cast<size_t>(size.expression()->id) - 1);
  if (kind == kNumber) {
    int64_t number = is_reading_ ? 0 : size.number();
    one(number);
    size = number;
  } else if (is_reading_ && kind >= kFirstExpression) {
    size = Dim(*expressions_.at(kind - kFirstExpression));
  }
}

void transfer(Archive& archive, Type& type) {
  auto& [kind, optional, element, key, shape, content] = type;
  archive(kind, optional, element, key, shape, content);
}

}  // namespace sardonyx::cache
