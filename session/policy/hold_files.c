#include "session/policy/hold_files.h"

#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

const char *const hold_files_hooks[] = {
	"applypatch-msg",
	"pre-applypatch",
	"post-applypatch",
	"pre-commit",
	"pre-merge-commit",
	"prepare-commit-msg",
	"commit-msg",
	"post-commit",
	"pre-rebase",
	"post-checkout",
	"post-merge",
	"pre-push",
	"pre-receive",
	"update",
	"proc-receive",
	"post-receive",
	"post-update",
	"reference-transaction",
	"push-to-checkout",
	"pre-auto-gc",
	"post-rewrite",
	"sendemail-validate",
	"fsmonitor-watchman",
	"p4-changelist",
	"p4-prepare-changelist",
	"p4-post-changelist",
	"p4-pre-submit",
	"post-index-change",
	NULL,
};

bool hold_files_is_note(const char *name, bool in_subdirectory)
{
	/* A hook may run all that is in a directory such as pre-commit.d. */
	return !strcmp(name, ".gitignore") ||
	       (!in_subdirectory && (text_ends(name, ".sample") || !strcmp(name, "README.md")));
}

static bool says(const struct buf *text, const char *wanted)
{
	return text->len == strlen(wanted) && strcmp(buf_text(text), wanted) == 0;
}

bool hold_files_is_stub(const struct buf *text)
{
	return says(text, "#!/usr/bin/env sh\n. \"$(dirname \"$0\")/h\"") ||
	       says(text, "#!/usr/bin/env sh\n. \"${0%/*}/h\"");
}

void hold_files_commands(const struct buf *todo, struct strv *out)
{
	AUTO_FREE char *copy = xmemdup(buf_text(todo), todo->len + 1);

	/* Git finds the next line past a NUL. */
	for (size_t i = 0; i < todo->len; i++)
		if (!copy[i])
			copy[i] = ' ';
	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		line += strspn(line, " \t\r");
		if (*line == 'x' || text_starts(line, "exec"))
			strv_add(out, line);
	}
}

/* The characters outside ASCII that fold to characters in it. */
static const char *ascii_for(uint32_t c)
{
	static const char *const ligatures[] = { "ff", "fi", "fl", "ffi", "ffl", "st", "st" };

	if (c >= 0xfb00 && c < 0xfb00 + COUNT(ligatures))
		return ligatures[c - 0xfb00];
	if (c == 0xdf || c == 0x1e9e)
		return "ss";
	if (c == 0x131)
		return "i";
	if (c == 0x17f)
		return "s";
	return c == 0x212a ? "k" : NULL;
}

static bool is_ignored(uint32_t c)
{
	static const uint32_t ranges[][2] = {
		{ 0xad, 0xad },       { 0x34f, 0x34f },     { 0x61c, 0x61c },
		{ 0x115f, 0x1160 },   { 0x17b4, 0x17b5 },   { 0x180b, 0x180f },
		{ 0x200b, 0x200f },   { 0x202a, 0x202e },   { 0x2060, 0x206f },
		{ 0x3164, 0x3164 },   { 0xfe00, 0xfe0f },   { 0xfeff, 0xfeff },
		{ 0xffa0, 0xffa0 },   { 0xfff0, 0xfff8 },   { 0x1bca0, 0x1bca3 },
		{ 0x1d173, 0x1d17a }, { 0xe0000, 0xe0fff },
	};

	for (size_t i = 0; i < COUNT(ranges); i++)
		if (c >= ranges[i][0] && c <= ranges[i][1])
			return true;
	return false;
}

/* Any other run of letters outside ASCII, composed or not, becomes one "?". */
static void fold_character(uint32_t c, size_t start, struct buf *out)
{
	const char *ascii = ascii_for(c);

	if (ascii)
		buf_puts(out, ascii);
	if (ascii || is_ignored(c))
		return;
	if (c >= 0x300 && c < 0x370 && out->len > start)
		buf_resize(out, out->len - 1);
	if (out->len == start || out->data[out->len - 1] != '?')
		buf_putc(out, '?');
}

static void fold_name(const char *name, size_t size, struct buf *out)
{
	size_t start = out->len;

	for (size_t i = 0; i < size;) {
		char *room = buf_reserve(out, size - i);
		size_t plain = 0;
		uint32_t c = 0xfffd;

		for (; i < size && !(name[i] & 0x80); i++)
			room[plain++] =
				(char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] + 32 : name[i]);
		buf_resize(out, out->len + plain);
		if (i == size)
			break;
		size_t length = text_decode(name + i, size - i, &c);

		fold_character(length ? c : 0xfffd, start, out);
		i += length ? length : 1;
	}
	/* FAT and SMB drop these at a name's end, and know .git by a short name too. */
	while (out->len > start + 1 && strchr(". ", out->data[out->len - 1]))
		buf_resize(out, out->len - 1);
	if (strcmp(out->data + start, "git~1") == 0) {
		buf_resize(out, start);
		buf_puts(out, ".git");
	}
}

void hold_files_fold(const char *path, struct buf *out)
{
	buf_reserve(out, 1);
	buf_resize(out, 0);
	for (;; path++) {
		size_t size = strcspn(path, "/");

		fold_name(path, size, out);
		path += size;
		if (!*path)
			return;
		buf_putc(out, '/');
	}
}

const char *hold_files_rest(const char *path, const char *top)
{
	AUTO_BUF struct buf whole = { 0 }, start = { 0 };

	hold_files_fold(path, &whole);
	hold_files_fold(top, &start);
	if (!paths_within(whole.data, start.data))
		return NULL;
	path += strcspn(path, "/");
	for (const char *slash = top; (slash = strchr(slash, '/')) && *path; slash++)
		path += 1 + strcspn(path + 1, "/");
	return path;
}
