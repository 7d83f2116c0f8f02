/* What a review reads of the agent's: rules, manifests, an index, hunks and highlighted code. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "session/highlight/spans.h"
#include "session/policy/gitindex.h"
#include "session/worker/review/dependencies.h"
#include "session/worker/review/patterns.h"
#include "tui/panes/diff.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_as_rules(const char *text)
{
	struct patterns p = { 0 };

	patterns_read_ignores(&p, text);
	patterns_read_attribute(&p, text, "a");
	patterns_match(&p, (char *[]){ "a", "b", "a", "c.d" }, 4, false);
	patterns_free(&p);
}

static void read_as_manifests(const char *text)
{
	static const char *const names[] = { "package.json", "requirements.txt", "Cargo.toml",
					     "go.mod", "Gemfile" };

	for (size_t i = 0; i < COUNT(names); i++) {
		AUTO_STRV struct strv added = { 0 };

		dependencies_added(names[i], text, text, &added);
		if (added.count)
			abort();
		dependencies_added(names[i], "", text, &added);
		dependencies_only(names[i], "{}", text);
	}
}

/* Takes the text. */
static void read_as_hunks(struct buf *text)
{
	int width = 30 + (int)(text->len % 50);
	struct diff d = { 0 };

	diff_arrange(&d, text->len % 2, width);
	diff_load(&d, NULL, text);
	for (int i = 0; i < (int)d.count; i++) {
		AUTO_LINE struct line l = { 0 };

		diff_render(&d, i, width, &l);
		diff_row_has(&d, i, i % 2 ? "ab" : "é");
		if (!d.rows[i].heading && l.width != width)
			abort();
	}
	diff_free(&d);
}

static void skip_path(UNUSED void *arg, UNUSED const char *path)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf text = { 0 }, inks = { 0 };

	buf_add(&text, size ? data : (const uint8_t *)"", size);
	read_as_rules(buf_text(&text));
	read_as_manifests(buf_text(&text));
	gitindex_paths(&text, skip_path, NULL);
	spans_to_inks(buf_text(&text), &inks);
	read_as_hunks(&text);
	return 0;
}
