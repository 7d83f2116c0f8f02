#include "tui/term/terminfo.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <term.h>
#include <unibilium.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/mem.h"
#include "base/text.h"

/*
 * The database's own direct-colour entries are rarely installed, and give up the palette beyond its
 * first eight colours. So one is compiled here from the user's own.
 */
#define DIRECT_NAME "bellglass-direct"
#define SET_COLOUR(dim, bright)                                                                    \
	"\033[%?%p1%{8}%<%t" dim "%p1%d%e%p1%{16}%<%t" bright "%p1%{8}%-%d%e%p1%{256}%<%t" dim     \
	"8;5;%p1%d%e" dim "8;2;%p1%{65536}%/%{255}%&%d;%p1%{256}%/%{255}%&%d;%p1%{255}%&%d%;m"

enum { ENTRY_MAX = 32768 };

static const char *string_of(const char *name)
{
	const char *value = tigetstr(name);

	return value && (intptr_t)value != -1 ? value : NULL;
}

static const char *or_empty(const char *text)
{
	return text ? text : "";
}

static void compile(const char *name, struct buf *out)
{
	unibi_term *entry = unibi_from_term(name);

	if (!entry)
		return;
	unibi_set_aliases(entry, (const char *[]){ DIRECT_NAME, NULL });
	unibi_set_num(entry, unibi_max_colors, 2 * DIRECT_RGB);
	unibi_set_num(entry, unibi_max_pairs, SHRT_MAX);
	unibi_set_str(entry, unibi_set_a_foreground, SET_COLOUR("3", "9"));
	unibi_set_str(entry, unibi_set_a_background, SET_COLOUR("4", "10"));
	/* Many terminals that call themselves xterm cannot repeat a character. */
	unibi_set_str(entry, unibi_repeat_char, NULL);
	while (unibi_count_ext_bool(entry))
		unibi_del_ext_bool(entry, 0);
	while (unibi_count_ext_num(entry))
		unibi_del_ext_num(entry, 0);
	while (unibi_count_ext_str(entry))
		unibi_del_ext_str(entry, 0);
	unibi_add_ext_bool(entry, "AX", 1);  /* It has default colours. */
	unibi_add_ext_bool(entry, "RGB", 1); /* So that ncurses keeps no table of colours. */

	size_t size = unibi_dump(entry, buf_reserve(out, ENTRY_MAX), ENTRY_MAX);

	buf_resize(out, size <= ENTRY_MAX ? size : 0);
	unibi_destroy(entry);
}

static bool has_truecolour(const char *name)
{
	static const char *const known[] = { "kitty", "ghostty", "alacritty",
					     "foot",  "wezterm", "tmux" };
	const char *said = or_empty(getenv("COLORTERM"));

	for (size_t i = 0; i < COUNT(known); i++)
		if (strstr(name, known[i]))
			return true;
	/* tmux takes 24 bits, and does its own falling back. */
	return !strcmp(said, "truecolor") || !strcmp(said, "24bit") || tigetflag("RGB") > 0 ||
	       tigetflag("Tc") > 0 || (getenv("TMUX") && text_starts(name, "screen"));
}

static void describe(struct terminfo *info, const char *name)
{
	int colours = tigetnum("colors");

	info->modest = text_starts(name, "linux") || text_starts(name, "vt") ||
		       text_starts(name, "ansi") || text_starts(name, "cons");
	info->truecolour = colours > 0 && !info->modest && has_truecolour(name);
	info->enter = xasprintf("%s%s", or_empty(string_of("smcup")),
				info->modest ? "" : or_empty(string_of("enacs")));
	info->leave = xstrdup(string_of("rmcup") ? string_of("rmcup") : "\033[H\033[J");
	info->show_cursor = string_of("cnorm") ? "\033[?25h" : "";
	info->hide_cursor = string_of("cnorm") ? "\033[?25l" : "";
	if (colours >= 256 || info->truecolour)
		compile(name, &info->direct);
}

int terminfo_load(struct terminfo *info, struct err *e)
{
	const char *name = or_empty(getenv("TERM"));
	int found = 0;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return err_set(e, 0,
			       "the screen needs a terminal on standard input and output; "
			       "without one, use --headless");
	if (!*name || setupterm(name, STDOUT_FILENO, &found) != OK)
		return err_set(e, 0,
			       "this machine does not know the terminal TERM=%s; install its "
			       "terminfo entry, or try TERM=xterm-256color",
			       name);

	bool able = text_starts(or_empty(string_of("cup")), "\033[");

	if (able)
		describe(info, name);
	del_curterm(cur_term);
	return able ? 0
		    : err_set(e, 0,
			      "TERM=%s cannot show a screen; use another terminal, or "
			      "--headless",
			      name);
}

void terminfo_free(struct terminfo *info)
{
	free(info->enter);
	free(info->leave);
	buf_free(&info->direct);
}

static SCREEN *start_direct(const struct buf *direct, FILE *out, FILE *in)
{
	AUTO_BUF struct buf inline_entry = { 0 };
	const char *set = getenv("TERMINFO");
	AUTO_FREE char *before = set ? xstrdup(set) : NULL;

	buf_puts(&inline_entry, "b64:");
	base64_encode(&inline_entry, direct->data, direct->len);
	setenv("TERMINFO", inline_entry.data, 1);

	SCREEN *screen = newterm(DIRECT_NAME, out, in);

	if (before)
		setenv("TERMINFO", before, 1);
	else
		unsetenv("TERMINFO");
	return screen;
}

SCREEN *terminfo_start(const struct terminfo *info, FILE *out, FILE *in)
{
	/* Some builds of ncurses ignore TERMINFO for root. */
	SCREEN *screen = info->direct.len ? start_direct(&info->direct, out, in) : NULL;

	if (!screen)
		screen = newterm(NULL, out, in);
	if (screen && has_colors()) {
		start_color();
		use_default_colors();
	}
	return screen;
}
