#include "weft/display/tables.hpp"

#include <locale>

#include "display/markup.hpp"
#include "support/test.hpp"
#include "weft/display/plots.hpp"

namespace weft::test {
namespace {

Strings cells(const Html& page) { return contents(page.markup, "td"); }

DEVICE_TEST(Tables, ShowEachDtype) {
  EXPECT_EQ(cells(to_html(array({true, false}))), (Strings{"true", "false"}));
  EXPECT_EQ(cells(to_html(make({255}, {1}, DType::uint8))), Strings{"255"});
  EXPECT_EQ(cells(to_html(array<Index>({9007199254740993}))), Strings{"9007199254740993"});
  EXPECT_EQ(cells(to_html(array({0.1F, -1e-9F}))), (Strings{"0.1", "-1e-09"}));
  const CheckFinite showing_is_no_op;
  EXPECT_EQ(cells(to_html(array({-not_a_number, inf, -inf, 2.0 / 3}))), (Strings{"nan", "inf", "-inf", "0.66667"}));
}

DEVICE_TEST(Tables, ShowViewsAndEveryRank) {
  const Html turned = to_html(transpose(reshape(arange(6), {2, 3})));
  EXPECT_EQ(cells(turned), (Strings{"0", "3", "1", "4", "2", "5"}));
  EXPECT_TRUE(mentions(turned.text, {"int64 of shape (3, 2) on ", "[[0 3]"}));
  EXPECT_TRUE(mentions(to_html(full({}, 2.5)).markup, {"shape ()", "2.5"}));
  const Html deep = to_html(reshape(arange(4), {2, 1, 1, 2, 1, 1, 1, 1}));
  EXPECT_EQ(cells(deep), (Strings{"0", "1", "2", "3"}));
  EXPECT_EQ(all_between(deep.markup, "<th>[", "]").at(1), "0, 0, 0, 1, 0, 0, :, :");
  for (const Shape& shape : {Shape{0}, Shape{3, 0}, Shape{0, 2, 2}}) {
    EXPECT_TRUE(mentions(to_html(zeros(shape)).markup, {"no elements"}));
  }
}

DEVICE_TEST(Tables, LeaveOutTheMiddle) {
  EXPECT_EQ(cells(to_html(arange(12))).size(), 12);
  EXPECT_EQ(cells(to_html(arange(13))), (Strings{"0", "1", "2", "3", "4", "…", "8", "9", "10", "11", "12"}));
  EXPECT_EQ(cells(to_html(reshape(arange(7), {7, 1, 1}))), (Strings{"0", "1", "5", "6"}));
  const Html vast = to_html(broadcast_to(arange(50), {50, 50, 50, 50, 50, 50, 50, 50}));
  EXPECT_EQ(cells(vast).size(), 4 * 11 * 11);
  EXPECT_EQ(cells(vast).back(), "49");
  EXPECT_LT(vast.markup.size() + vast.text.size(), 20'000);
}

struct Mixed : nn::Module {
  Parameter first = add_parameter(hostile, ones({2, 3}));
  Parameter again = add_parameter("again", first);
  Parameter fixed = add_parameter("fixed", ones({4}));
  nn::Buffer seen = add_buffer("seen", ones({5}));
};

CPU_TEST(Tables, ListAModel) {
  Mixed model;
  model.fixed.freeze();
  const Html page = to_html(model);
  EXPECT_EQ(cells(page),
            (Strings{hostile_escaped, "(2, 3)", "6", "", "again", "(2, 3)", "6", "tied to " + hostile_escaped, "fixed",
                     "(4)", "4", "frozen", "seen", "(5)", "5", "buffer"}));
  EXPECT_TRUE(mentions(page.markup, {"6 trainable, 4 frozen, 5 in buffers"}));
  EXPECT_EQ(page.text.find('\xff'), std::string::npos);
}

CPU_TEST(Tables, ListFields) {
  EXPECT_EQ(cells(to_html(Fields{{hostile, arange(2)}})), (Strings{hostile_escaped, "int64", "(2)", "cpu"}));
  const Html page = to_html(FeaturedGraph(Graph(3, array({0}), array({1})), {}, {{"w", ones({1})}}));
  EXPECT_EQ(cells(page), (Strings{"edges", "w", "float32", "(1)", "cpu"}));
  EXPECT_TRUE(mentions(page.markup, {"3 nodes and 1 edge<"}));
  EXPECT_TRUE(mentions(to_html(Graph::bipartite(2, 1, array({0}), array({0}))).text, {"2 sources, 1 target "}));
  EXPECT_TRUE(mentions(to_html(Graph::bipartite(2, 2, array({0}), array({0}))).text, {"2 sources, 2 targets "}));
}

struct DecimalComma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

CPU_TEST(Tables, AndPlotsIgnoreTheLocale) {
  const GpuArray x = linspace(0.5, 2000, 1001);
  const auto everything = [&] {
    return to_html(x).markup + to_html(x).text + plot_heat_map(x).markup +
           plot_curves({{"", x.to_vector<double>()}}).markup +
           plot_graph(Graph(2, array({0}), array({1})), {.edge_weights = array({0.5})}).markup;
  };
  const std::string plain = everything();
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  const std::string with_commas = everything();
  std::locale::global(before);
  EXPECT_EQ(with_commas, plain);
}

}  // namespace
}  // namespace weft::test
