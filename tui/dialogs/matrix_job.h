/* The other rows' measurements, each from a `bellglass matrix` in the background. */
#pragma once

#include "tui/core/state.h"

/*
 * One object for every row, as `matrix --json` gives them; one that is not measured yet has only
 * `row`. Each call sets the next measurement going, so they stop when nobody looks.
 */
const json_t *matrix_job_rows(struct app *app);

void matrix_job_forget(struct app *app); /* So that every row is measured again. */
void matrix_job_close(struct app *app);
