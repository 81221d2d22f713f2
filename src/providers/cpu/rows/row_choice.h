#pragma once

// Emits the nodes that choose a section's rows in each run, ahead of its first member.

#include "providers/cpu/rows/demand.h"

namespace sardonyx::rows {

/// The two sets, by `RowSet`; or else the reason why a run could not tell that skipping rows is safe.
struct RowChoice {
  std::vector<Edge*> sets;
  std::string_view declined_because;
};

/// With `trusts_masks`, a mask as mild as -10000 hides a key even if nothing proves that it does.
RowChoice choose_rows(Graph& graph, const Section& section, const EarlyValues& early, bool trusts_masks);

/// Whether its attention has masks that tell padding, and the rows before that could then be skipped.
bool shows_padding(const Section& section, const EarlyValues& early);

/// For each output of such a section, `batch x tokens x 1` flags of the tokens that are no padding.
std::vector<Edge*> emit_unmasked_tokens(Graph& graph, const Section& section);

}  // namespace sardonyx::rows
