/* Makes the calls again that have changed the address space, with the results that they had. */
#pragma once

#include "shared/translation/protocol.h"

void repeat(const struct repetition *call);
