/* Telling an API key from any other paste, where its prefix leaves no doubt of its issuer. */
#pragma once

#include "secrets/services.h"

/* The issuer, if the text is one key and nothing else; or NULL. */
const struct service *pasted_key_issuer(const char *text);
