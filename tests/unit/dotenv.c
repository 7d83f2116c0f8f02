#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/fd.h"
#include "base/mem.h"
#include "secrets/dotenv.h"

static struct secret *load(const char *bytes, size_t size)
{
	AUTO_FD int fd = memfd_create("env", MFD_CLOEXEC);
	struct err e;

	assert_int_equal(pwrite(fd, bytes, size, 0), size);
	return dotenv_read(fd, "f", &e);
}

static void expect_bytes(const char *bytes, size_t size, const char *wanted)
{
	AUTO_SECRET struct secret *text = load(bytes, size);
	AUTO_BUF struct buf seen = { 0 };

	for (struct dotenv_line line = { 0 }; dotenv_next(text, &line);) {
		AUTO_SECRET struct secret *value =
			line.kind == DOTENV_VARIABLE ? dotenv_value(text, &line) : NULL;

		if (value)
			buf_printf(&seen, "%u %s=%s|", line.number, line.name, secret_text(value));
		else if (line.fault)
			buf_printf(&seen, "%u %s|", line.number, line.fault);
	}
	assert_string_equal(buf_text(&seen), wanted);
}

static void expect(const char *text, const char *wanted)
{
	expect_bytes(text, strlen(text), wanted);
}

static void values_are_read_as_the_libraries_read_them(UNUSED void **state)
{
	expect("A=1\n\n# note\n export  B = two words  # why\nC=a#b\nD=\nE: x",
	       "1 A=1|4 B=two words|5 C=a#b|6 D=|7 E=x|");
	expect("A=\"a\\n\\\"#\"\nB='a\\n'\nC=`x\ny`\nD=4\n", "1 A=a\n\"#|2 B=a\\n|3 C=x\ny|5 D=4|");
}

static void files_as_people_save_them_read_the_same(UNUSED void **state)
{
	expect("\xef\xbb\xbf"
	       "A=1\r\nB='x\r\ny'\r\nC=3\r\n",
	       "1 A=1|2 B=x\ny|4 C=3|");
	expect("A=1\rB=2\r", "1 A=1|2 B=2|");
	assert_null(load("A=\0\1\2", 5));
}

static void faults_have_their_line(UNUSED void **state)
{
	expect("A=1\nwhat\nB='x' y\nC=\"open\nD=1\n",
	       "1 A=1|2 expected NAME=VALUE|3 there is text after the closing quote|"
	       "4 a quote is not closed|");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_are_read_as_the_libraries_read_them),
		cmocka_unit_test(files_as_people_save_them_read_the_same),
		cmocka_unit_test(faults_have_their_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
