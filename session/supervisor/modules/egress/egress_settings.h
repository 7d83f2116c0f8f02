/* The config keys and options for egress and secrets. */
#pragma once

#include "session/config/settings.h"

extern const struct setting_spec egress_settings[];
