#pragma once

#include "sardonyx/session.h"

struct OrtModelMetadata {
  sardonyx::Metadata metadata;
};
