#pragma once

// The whole public API.

#include "sardonyx/devices.h"
#include "sardonyx/element_type.h"
#include "sardonyx/error.h"
#include "sardonyx/logging.h"
#include "sardonyx/options.h"
#include "sardonyx/placement.h"
#include "sardonyx/plugins.h"
#include "sardonyx/registration.h"
#include "sardonyx/seed.h"
#include "sardonyx/session.h"
#include "sardonyx/tensor.h"
#include "sardonyx/value.h"
