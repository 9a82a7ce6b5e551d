#include "weft/io/table.hpp"

#include <unistd.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "io/text_files.hpp"

namespace weft::test {
namespace {

using Strings = std::vector<std::string>;

Table table_of(const std::string& text, const CsvOptions& options = {}) { return read_csv(written(text), options); }

GpuArray x_of(const std::string& text, const CsvOptions& options = {}, DType dtype = DType::float64) {
  return table_of(text, options).column("x", dtype);
}

const std::string people = "name,height,age\nAnn Lee,1.5,30\nBob,-0.25,1200\nCy,2.125,7\n";

testing::AssertionResult is_people(const Table& table) {
  if (table.names() != Strings{"name", "height", "age"} || table.text("name") != Strings{"Ann Lee", "Bob", "Cy"}) {
    return testing::AssertionFailure() << testing::PrintToString(table.names()) << ", " << table.num_rows() << " rows";
  }
  return holds(table.numbers({"age", "height"}), {3, 2}, {30, 1.5, 1200, -0.25, 7, 2.125});
}

DEVICE_TEST(Table, GivesNumbersTextAndCategories) {
  const Table table = table_of("city,x,ok,grade\nParis,1.5,true,10\nOslo,+2,FALSE,9\nParis,-3e2,1,10\n");
  EXPECT_EQ(table.num_rows(), 3);
  EXPECT_TRUE(same(table.numbers({"x", "ok"}), make({1.5, 1, 2, 0, -300, 1}, {3, 2}, DType::float32)));
  EXPECT_TRUE(same(table.column("ok", DType::boolean), array({true, false, true})));
  EXPECT_TRUE(same(table.column("grade", DType::uint8), array<std::uint8_t>({10, 9, 10})));
  EXPECT_EQ(table.column("x").device(), default_device());
  EXPECT_TRUE(holds(table.numbers({}), {3, 0}, {}));
  const Categories cities = table.categories("city");
  EXPECT_TRUE(same(cities.ids, array<Index>({1, 0, 1})));
  EXPECT_EQ(cities.names, (Strings{"Oslo", "Paris"}));
  EXPECT_EQ(table.categories("grade").names, (Strings{"9", "10"}));
}

CPU_TEST(Table, FindsColumnsByName) {
  const Table table = table_of("Age ,x,X\n1,2,3\n");
  EXPECT_TRUE(holds(table.numbers({"age", "X", "x"}), {1, 3}, {1, 3, 2}));
  EXPECT_ERROR(KeyError, table.column("y"), "read_csv", "given.txt", "no column 'y'", "'Age', 'x', 'X'");
  EXPECT_ERROR(KeyError, Table().text("y"), "none");
  EXPECT_EQ(table_of(",a,b\n0,1,2\n").names(), (Strings{"0", "a", "b"}));
  EXPECT_TRUE(holds(table_of("a,b\n").numbers({"b"}), {0, 1}, {}));
  EXPECT_ERROR(FormatError, table_of("\na,b,a\n1,2,3\n"), "line 2", "columns 0 and 2", "'a'", "header = false");
  EXPECT_EQ(table_of("\na,b,a\n1,2,3\n", {.header = false, .skip_lines = {2}}).num_rows(), 1);
}

CPU_TEST(Table, ReadsAFileHoweverItWasSaved) {
  const std::string semicolons = replaced(people, ",", ";");
  const std::string quoted = '"' + replaced(replaced(people, ",", "\", \""), "\n", "\"\n\"");
  auto forms = saved_forms(people);
  forms.insert({{"semicolons", semicolons},
                {"decimal commas", replaced(semicolons, ".", ",")},
                {"quoted decimal commas", "name,height,age\nAnn Lee,\"1,5\",30\nBob,\"-0,25\",1200\nCy,\"2,125\",7\n"},
                {"tabs", replaced(people, ",", "\t")},
                {"bars", replaced(people, ",", " | ")},
                {"aligned", "name      height   age\n\"Ann Lee\"  1.5    30\n Bob \t -0.25  1200\nCy 2.125 7\n"},
                {"padding", replaced(people, ",", " ,\t ")},
                {"quotes", quoted.substr(0, quoted.size() - 1)},
                {"sep line", "sep=:\n" + replaced(people, ",", ":")},
                {"trailing separators", replaced(people, "\n", ",\n")},
                {"trailing separators in rows alone", replaced(replaced(people, "0\n", "0,\n"), "7\n", "7,,\n")},
                {"blank rows", replaced(people, "\n", "\n\n,,\n \n")},
                {"comments", "# it's \"ours\n" + replaced(people, "\nBob", "\n% see above\nBob")},
                {"title", "Our people\n" + people},
                {"padded title", "Our people,,\n,,\n" + people},
                {"title with a comma", "People, 2024\n\n" + semicolons},
                {"title as wide as the table", "People, by age, 2024\n\n" + people},
                {"export details", "Exported:,2024-01-31\nRows:,3\n\n" + people},
                {"other spellings", "name,height,age\nAnn Lee,15E-1,30.0\nBob,-.25,1.2e+03\nCy,+2.125,007\n"}});
  for (const auto& [name, text] : forms) {
    TRACE(name);
    EXPECT_NO_THROW(EXPECT_TRUE(is_people(table_of(text))));
  }
}

CPU_TEST(Table, JoinsWhatThePiecesOfALongFileCutInTwo) {
  // Rows of an odd length put every byte of one at the end of a piece: half a CRLF, half a character.
  std::string narrow = "x,s\r\n";
  std::u16string wide = u"\ufeffx,s\r\n";
  constexpr Index rows = 66'000;
  for (Index row = 0; row < rows; ++row) {
    narrow += "1,😀a\r\n";
    wide += u"1,😀a\r\n";
  }
  const std::string wide_bytes(reinterpret_cast<const char*>(wide.data()), 2 * wide.size());
  for (const std::string& bytes : {narrow, wide_bytes, gzipped(narrow)}) {
    const Table table = table_of(bytes, {.encoding = bytes == wide_bytes ? "UTF-16" : "UTF-8"});
    EXPECT_EQ(table.text("s"), Strings(rows, "😀a"));
  }
  EXPECT_ERROR(FormatError, x_of(narrow + "oops,a"), "line 66002,");
}

CPU_TEST(Table, ReadsAPipe) {
  std::array<int, 2> ends = {};
  ASSERT_EQ(pipe(ends.data()), 0);
  ASSERT_EQ(write(ends[1], people.data(), people.size()), std::ssize(people));
  close(ends[1]);
  EXPECT_TRUE(is_people(read_csv("/dev/fd/" + std::to_string(ends[0]))));
  close(ends[0]);
}

CPU_TEST(Table, TakesSeparatorsQuotesAndLineEndsInsideQuotes) {
  const std::string text = "s,x\n\"a,b;c\",1\n\"say \"\"ö\"\"\",2\n\"two\r\n\r\n# lines\",3\n5\" disk,oops\n";
  EXPECT_EQ(table_of(text).text("s"), (Strings{"a,b;c", "say \"ö\"", "two\n\n# lines", "5\" disk"}));
  EXPECT_ERROR(FormatError, x_of(text), "line 7, column 'x'");
  EXPECT_ERROR(FormatError, table_of("s,x\na,1\n\"b,2\nc,3\n"), "line 3", "never closed");
  const std::string bare = "s\tx\n\"Al\" Y\t1\n";
  EXPECT_ERROR(FormatError, table_of(bare), "line 2", "after its closing quote", "quotes = false");
  EXPECT_EQ(table_of(bare, {.quotes = false}).text("s"), Strings{"\"Al\" Y"});
}

CPU_TEST(Table, ReadsOneColumn) {
  EXPECT_EQ(table_of("s\nAnn Lee\nBob Ray\na;b\nCy Doe\n").text("s"), (Strings{"Ann Lee", "Bob Ray", "a;b", "Cy Doe"}));
  EXPECT_TRUE(holds(x_of("x\n1\n\"\"\n\n2\n", {.missing_as_nan = true}), {3}, {1, not_a_number, 2}));
  EXPECT_ERROR(FormatError, table_of("x\n1,5\n2,5\n"), "line 2", "2 fields");
  EXPECT_TRUE(holds(x_of("x\n1,5\n2,5\n", {.decimal = ','}), {2}, {1.5, 2.5}));
}

CPU_TEST(Table, NeverGuessesWhetherValuesAreAHeader) {
  for (const char* text : {"0,1\n2,3\n", "land,2019\nPeru,3\n", "Ann,NA\nBob,3\n"}) {
    TRACE(text);
    EXPECT_ERROR(FormatError, table_of(text), "line 1", "header = false or true");
    EXPECT_EQ(table_of(text, {.header = true}).num_rows(), 1);
    EXPECT_EQ(table_of(text, {.header = false}).num_rows(), 2);
    EXPECT_EQ(table_of(text, {.header = false}).names(), (Strings{"0", "1"}));
  }
  EXPECT_EQ(table_of("Title\nland,2019\nPeru,3\n", {.header = true}).names(), (Strings{"land", "2019"}));
  // NumPy's savetxt writes the header as a comment.
  EXPECT_TRUE(holds(x_of("# w x\n1 2\n3 4\n"), {2}, {2, 4}));
  EXPECT_TRUE(holds(x_of("#,x\n1,2\n3,4\n", {.header = true}), {2}, {2, 4}));
}

CPU_TEST(Table, NeverTakesDataForATitle) {
  EXPECT_EQ(table_of("Ann,,\nBob,1,2\nCy,3,4\n", {.header = false}).num_rows(), 3);
  EXPECT_ERROR(FormatError, table_of("Ann\nBob,1\nCy,3\n", {.header = false}), "line 2", "but line 1 has 1");
  EXPECT_ERROR(FormatError, table_of("7\nw,x\n1,2\n"), "line 1", "skip_lines");
  EXPECT_ERROR(FormatError, table_of("w,x\n1,2,3\n1,5,6\n"), "line 2", "3 fields, but line 1 has 2");
  EXPECT_ERROR(FormatError, table_of("v,w,x\n1,2\n4,5\n"), "line 2", "2 fields, but line 1 has 3");
  EXPECT_TRUE(holds(x_of("My data\n\nw x\n1 2\n3 4\n"), {2}, {2, 4}));
  EXPECT_TRUE(holds(x_of("Heights\n\nx\n2\n4\n"), {2}, {2, 4}));
  EXPECT_EQ(table_of("Title\ns,t\n\na,b\nc,d\n").text("s"), (Strings{"a", "c"}));
  EXPECT_ERROR(FormatError, table_of("s,x\n\na,unknown\n\nb,2\n"), "line 3", "header = true");
}

CPU_TEST(Table, RefusesRowsThatMayNotBeData) {
  const std::string units = "w,x\n-,kg\n1,2\n3,4\n";
  EXPECT_ERROR(FormatError, table_of(units), "line 2", "'kg'", "skip_lines", "header = true");
  EXPECT_TRUE(holds(x_of(units, {.skip_lines = {2}}), {2}, {2, 4}));
  EXPECT_EQ(table_of(units, {.header = true}).num_rows(), 3);

  const std::string totals = "w,x\na,1\nb,2\nTotal,3\n";
  EXPECT_ERROR(FormatError, table_of(totals), "line 4", "add 4 to skip_lines", "keep_totals");
  EXPECT_TRUE(holds(x_of(totals, {.skip_lines = {4}}), {2}, {1, 2}));
  EXPECT_TRUE(holds(x_of(totals, {.keep_totals = true}), {3}, {1, 2, 3}));

  EXPECT_ERROR(FormatError, table_of(people + people), "line 5", "repeats the header");
  EXPECT_ERROR(FormatError, table_of(people + "Dee,1\n"), "line 5", "2 fields, but line 1 has 3", "split at ','");
  EXPECT_ERROR(FormatError, table_of(people + "Dee,1,234.5,6\n"), "line 5", "4 fields");
}

CPU_TEST(Table, NeverDropsARowThatLooksLikeAComment) {
  for (const char* text : {"s,x\n#ff0000,1\nblue,2\n", "s,x\nprice,1\n% change,2\n", "s,x\n#a,1\n#b,2\n"}) {
    TRACE(text);
    EXPECT_ERROR(FormatError, table_of(text), "a comment or a row", "comments = ");
    EXPECT_TRUE(holds(x_of(text, {.comments = ""}), {2}, {1, 2}));
  }
  EXPECT_TRUE(holds(x_of("s,x\n#ff0000,1\nblue,2\n", {.comments = "#"}), {1}, {2}));
  EXPECT_TRUE(holds(x_of("w,x\n1,2\n# 3,4\n#N/A,5\n"), {2}, {2, 5}));
}

CPU_TEST(Table, RefusesMissingValuesUnlessAskedForNaN) {
  for (const char* cell : {"", "NA", "nan", "#DIV/0!", "unknown"}) {
    TRACE(cell);
    const std::string text = "w,x\n1,2\n\n3," + std::string(cell) + "\n";
    EXPECT_ERROR(FormatError, x_of(text), "read_csv", "given.txt', line 4, column 'x'", cell, "missing_as_nan");
    EXPECT_TRUE(holds(x_of(text, {.missing_as_nan = true}), {2}, {2, not_a_number}));
    EXPECT_ERROR(FormatError, x_of(text, {.missing_as_nan = true}, DType::int64), "line 4", "int64 has no NaN");
    EXPECT_TRUE(holds(table_of(text).column("w"), {2}, {1, 3}));
  }
  for (const char* cell : {"12%", "$5", "(3)", "4-", "0x10", "1e", "+-1"}) {
    EXPECT_ERROR(FormatError, x_of("w,x\n1," + std::string(cell), {.missing_as_nan = true}), cell,
                 "not a plain number");
  }
  EXPECT_TRUE(holds(x_of("x\ninf\n-Infinity\n"), {2}, {inf, -inf}));
  EXPECT_ERROR(FormatError, table_of("w,x\n1,a\n2,\n").categories("x"), "line 3", "missing");
  EXPECT_TRUE(holds(table_of("w,x\n1,a\n2,\n", {.missing_as_nan = true}).categories("x").ids, {2}, {0, -1}));
}

CPU_TEST(Table, NeverGuessesBetweenFractionsAndThousands) {
  for (const char* text : {"w;x\n1;1,250\n", "w,x\n1,\"1,250\"\n", "w\tx\n0.5\t1,250\n"}) {
    TRACE(text);
    EXPECT_ERROR(FormatError, x_of(text, {.missing_as_nan = true}), "line 2", "'1,250'", "decimal = ','");
    EXPECT_TRUE(holds(x_of(text, {.decimal = ','}), {1}, {1.25}));
    EXPECT_TRUE(holds(x_of(text, {.thousands = ','}), {1}, {1250}));
  }
  for (const char* text : {"w;x\n1;1.250\n", "w\tx\n0,5\t1.250\n"}) {
    TRACE(text);
    EXPECT_ERROR(FormatError, x_of(text), "line 2", "'1.250'", "thousands = '.'");
    EXPECT_TRUE(holds(x_of(text, {.decimal = '.'}), {1}, {1.25}));
    EXPECT_TRUE(holds(x_of(text, {.thousands = '.'}), {1}, {1250}));
  }
  for (const char* text : {"w;x\n0,5;1,250\n", "w;x\n0.5;1.250\n", "w,x\n1,1.250\n", "w x\n1 1.250\n"}) {
    EXPECT_TRUE(holds(x_of(text), {1}, {1.25})) << text;
  }
  const std::map<std::string, char> grouped = {
      {"-1,234,567.5", ','}, {"-1.234.567,5", '.'}, {"-1'234'567.5", '\''}, {"-1 234\u00a0567,5", ' '}};
  for (const auto& entry : grouped) {
    const std::string& cell = entry.first;
    EXPECT_ERROR(FormatError, x_of("w;x\n1;" + cell), "line 2", cell, "set thousands");
    EXPECT_TRUE(holds(x_of("w;x\n1;" + cell, {.thousands = entry.second}), {1}, {-1234567.5}));
  }
  EXPECT_ERROR(FormatError, x_of("w;x\n1;12,5\n", {.thousands = ','}), "'12,5'", "decimal");
}

CPU_TEST(Table, RefusesNumbersThatTheDtypeDoesNotHold) {
  EXPECT_EQ(x_of("x\n9223372036854775807\n-9223372036854775808\n1e3\n", {}, DType::int64).to_vector<Index>(),
            (std::vector<Index>{INT64_MAX, INT64_MIN, 1000}));
  EXPECT_TRUE(holds(x_of("x\n16777216\n-16777218\n", {}, DType::float32), {2}, {16777216, -16777218}));
  const std::vector<std::pair<std::string, DType>> refused = {{"16777217", DType::float32},
                                                              {"1e39", DType::float32},
                                                              {"9007199254740993", DType::float64},
                                                              {"9223372036854775807", DType::float64},
                                                              {"9007199254740993.0", DType::int64},
                                                              {"1.5", DType::int64},
                                                              {"inf", DType::int64},
                                                              {"2147483648", DType::int32},
                                                              {"-1", DType::uint8},
                                                              {"2", DType::boolean}};
  for (const auto& entry : refused) {
    EXPECT_ERROR(FormatError, x_of("x\n1\n" + entry.first, {}, entry.second), "line 3", entry.first,
                 dtype_name(entry.second), "needs the dtype");
  }
  EXPECT_ERROR(FormatError, x_of("x\n9223372036854775808\n"), "line 2", "does not fit int64");
  EXPECT_ERROR(FormatError, x_of("x\n1e999\n"), "line 2", "range of float64");
}

CPU_TEST(Table, RefusesBytesThatAreNotItsText) {
  const std::string latin = "s,x\nZ\xfcrich,1\n";
  EXPECT_ERROR(FormatError, table_of(latin), "line 2", "not valid UTF-8", "encoding");
  EXPECT_EQ(table_of(latin, {.encoding = "CP1252"}).text("s"), Strings{"Zürich"});

  const std::string zipped = gzipped(people);
  std::string wide = "\xff\xfe";
  for (const char c : people) wide += {c, '\0'};
  for (const std::string& bytes : {wide, wide.substr(2)}) {
    EXPECT_ERROR(FormatError, table_of(bytes), "line 1", "not valid UTF-8", "set encoding");
    EXPECT_TRUE(is_people(table_of(bytes, {.encoding = "UTF-16LE"})));
  }
  EXPECT_ERROR(FormatError, table_of(wide + "x", {.encoding = "UTF-16LE"}), "line 5", "not valid UTF-16LE");
  for (std::size_t size = 2; size < zipped.size(); ++size) {
    EXPECT_ERROR(FormatError, table_of(zipped.substr(0, size)), "line ", "gzip data is cut short");
  }
  std::string wrong_sum = zipped;
  wrong_sum[zipped.size() - 6] ^= 1;
  EXPECT_ERROR(FormatError, table_of(wrong_sum), "gzip data is damaged");
  EXPECT_ERROR(FormatError, table_of(zipped + "Dee,1,2\n"), "line 5", "gzip data is damaged");
  for (const char* nothing : {"", "\xef\xbb\xbf", "\n \n", ",,\n,,\n"})
    EXPECT_ERROR(FormatError, table_of(nothing), "empty");
  EXPECT_ERROR(FormatError, table_of("# nothing\n"), "line 1", "only comments");
}

CPU_TEST(Table, RefusesBadPathsAndOptions) {
  const Scratch scratch;
  EXPECT_ERROR(IoError, read_csv(scratch.path("absent.csv")), "read_csv", "absent.csv");
  EXPECT_ERROR(IoError, read_csv(scratch.path("")), "read_csv", "directory");
  EXPECT_ERROR(ValueError, table_of(people, {.separator = '"'}), "separator");
  EXPECT_ERROR(ValueError, table_of(people, {.skip_lines = {0}}), "counts from 1");
  EXPECT_ERROR(ValueError, table_of(people, {.decimal = ';'}), "decimal");
  EXPECT_ERROR(ValueError, table_of(people, {.decimal = ',', .thousands = ','}), "thousands");
  EXPECT_ERROR(ValueError, table_of(people, {.encoding = "Klingon"}), "'Klingon' is unknown");
}

CPU_TEST(Table, SurvivesDamage) {
  EXPECT_TRUE(survives_damage("Title\n\nname;x\n\"A;\nb\";1,5\nBob;2\n# c\nCy;-3\n", [](const std::string& path) {
    const Table table = read_csv(path);
    table.categories("name");
    table.column("x");
  }));
}

// The sums are NumPy's.
CPU_TEST(Table, ReadsRealData) {
  SKIP_WITHOUT_DATA();
  const auto total = [](const GpuArray& x) { return sum(x).item<double>(); };
  const Table oil = read_csv(data_path("timeseries/ETTh1.csv"));
  EXPECT_EQ(oil.names(), (Strings{"date", "HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT"}));
  EXPECT_EQ(oil.num_rows(), 17420);
  EXPECT_EQ(oil.text("date").back(), "2018-06-26 19:00:00");
  EXPECT_NEAR(total(oil.column("OT", DType::float64)), 232115.779096, 1e-5);

  const Table economy = read_csv(data_path("timeseries/macrodata.csv"));
  EXPECT_EQ(economy.numbers(economy.names()).shape(), (Shape{203, 14}));
  EXPECT_NEAR(total(economy.numbers(economy.names(), DType::float64)), 4475904.312000, 1e-5);

  for (const auto& [part, rows] : {std::pair("train", 3823), std::pair("test", 1797)}) {
    const Table digits = read_csv(data_path("digits/optdigits-" + std::string(part) + ".csv"));
    const GpuArray all = digits.numbers(digits.names(), DType::uint8);
    EXPECT_EQ(all.shape(), (Shape{rows, 65}));
    EXPECT_EQ(max(all).item<int>(), 16);
    EXPECT_EQ(digits.categories("Class").names.size(), 10U);
  }
  const Table clubs = read_csv(data_path("karate/club.csv"));
  EXPECT_EQ(clubs.num_rows(), 34);
  EXPECT_EQ(total(clubs.column("club")), 17);
  const Table members = read_csv(data_path("snap/email-Eu-core-department-labels.txt"), {.header = false});
  EXPECT_EQ(members.num_rows(), 1005);
  EXPECT_EQ(members.categories("1").names.size(), 42U);
}

}  // namespace
}  // namespace weft::test
