/* git's protocol for a filter process, as gitattributes(5) gives it. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "session/inside/gitfilter/private.h"

enum { HEAD = 4, PACKET_MAX = 65520 };

/* Appends one packet. False for a flush. If git breaks off, the filter ends. */
static bool read_packet(struct buf *out)
{
	char head[HEAD + 1] = { 0 };

	if (fread(head, 1, HEAD, stdin) != HEAD)
		exit(0);

	size_t size = strtoul(head, NULL, 16);

	if (size < HEAD)
		return false;
	size -= HEAD;
	if (size > PACKET_MAX || fread(buf_reserve(out, size), 1, size, stdin) != size)
		exit(1);
	buf_resize(out, out->len + size);
	return true;
}

static void read_list(struct strv *out)
{
	AUTO_BUF struct buf line = { 0 };

	for (; read_packet(&line); buf_resize(&line, 0)) {
		if (text_ends(line.data, "\n"))
			buf_resize(&line, line.len - 1);
		strv_add(out, line.data);
	}
}

static void write_packets(const char *bytes, size_t size)
{
	for (size_t part; size; bytes += part, size -= part) {
		part = size < PACKET_MAX - HEAD ? size : PACKET_MAX - HEAD;
		printf("%04zx", part + HEAD);
		fwrite(bytes, 1, part, stdout);
	}
}

static void write_list(const char *first, const char *second)
{
	write_packets(first, strlen(first));
	write_packets(second, strlen(second));
	fputs("0000", stdout);
}

static void greet(const char *first, const char *second)
{
	AUTO_STRV struct strv theirs = { 0 };

	read_list(&theirs);
	write_list(first, second);
	fflush(stdout);
}

static void serve_file(struct filter *f)
{
	AUTO_STRV struct strv request = { 0 };
	AUTO_BUF struct buf content = { 0 };

	read_list(&request);
	while (read_packet(&content))
		;
	const char *path = strv_getenv(&request, "pathname"), *blob = strv_getenv(&request, "blob");
	bool good = path &&
		    (strv_has(&request, "command=clean") ? filter_clean(f, path, &content)
							 : filter_smudge(f, path, blob, &content));

	write_list(good ? "status=success\n" : "status=error\n", "");
	if (good) {
		write_packets(content.data, content.len);
		fputs("00000000", stdout);
	}
	fflush(stdout);
}

static int convert(const char *path)
{
	AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_BUF struct buf content = { 0 };

	if (fd < 0)
		return 1;
	filter_read_all(fd, &content);
	return !filter_hide(path, &content) ||
	       fd_write_all(STDOUT_FILENO, content.data, content.len) < 0;
}

int main(int argc, char *argv[])
{
	if (argc == 3 && strcmp(argv[1], "--textconv") == 0)
		return convert(argv[2]);

	static char in[1 << 16], out[1 << 16];
	struct filter f = { .driver = argc > 1 ? argv[1] : NULL, .top = getcwd(NULL, 0) };

	signal(SIGPIPE, SIG_IGN);
	setvbuf(stdin, in, _IOFBF, sizeof in);
	setvbuf(stdout, out, _IOFBF, sizeof out);
	greet("git-filter-server\n", "version=2\n");
	greet("capability=clean\n", "capability=smudge\n");
	while (f.top && ungetc(getchar(), stdin) != EOF)
		serve_file(&f);
	filter_finish(&f);
	strv_free(&f.masked);
	strv_free(&f.tainted);
	free(f.top);
	return 0;
}
