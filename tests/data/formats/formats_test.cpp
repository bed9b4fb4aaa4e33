#include <cmath>

#include "data/folder.hpp"
#include "yoke/data/formats/npy.hpp"

namespace yoke::test {
namespace {

const ModelSpec small{.input = {1, 2, 2}, .outputs = 3};
const std::string images = idx({3, 2, 2}, counting(12));
const std::string labels = idx({3}, {2, 0, 1});
const std::string x = npy("(3, 2, 2)", counting(12), "|u1");
const std::string y = npy("(3,)", {2, 0, 1}, "<i8");

void expect_the_three_samples(const Dataset& data) {
  EXPECT_EQ(data.features.shape(), (Shape{3, 1, 2, 2}));
  EXPECT_EQ(values_of(data.features), counting(12));
  EXPECT_EQ(values_of(data.targets), (Numbers{2, 0, 1}));
}

/// A picture file as [channels, height, width], from 0 to 255.
Numbers pixels_of(const std::string& bytes, const Shape& input, const std::string& preprocess = "") {
  const Preprocessing unscaled({.input = input, .outputs = 2, .preprocess = preprocess}, Scale::none);
  return scaled(load_inputs(File(bytes).source(), unscaled).data);
}

TEST(Formats, FoldersOfArrays) {
  const std::vector<Files> folders{
      {{"train-images-idx3-ubyte", images},
       {"train-labels-idx1-ubyte.gz", gzip(labels)},
       {"README", "Digits, 3"},
       {"doc/logo.png", png(1, 1, grey, {0})}},
      {{"t10k-images.idx3-ubyte", images}, {"t10k-labels.idx1-ubyte", labels}, {"._t10k-images.idx3-ubyte", "x"}},
      {{"test-images-idx3-ubyte.xz", xz(images)},
       {"test-images.idx3-ubyte", images},
       {"test-labels-idx1-ubyte", labels},
       {"test-labels-idx1-ubyte.gz", gzip(labels)},
       {"sample.png", png(1, 1, grey, {0})}},
      {{"raw/first", images}, {"raw/second", labels}},
      {{"train-images", images},
       {"train-labels-idx2-int",
        idx({3, 8}, {2, 9, 9, 9, 9, 9, 9, 9, 0, 9, 9, 9, 9, 9, 9, 9, 1, 9, 9, 9, 9, 9, 9, 9}, ">i4")}},
      {{"train-images", images}, {"train-labels", idx({3}, {3, 1, 2})}},
      {{"X_train.npy", x}, {"y_train.npy", y}},
      {{"digits.npz", npz({{"x", x}, {"y", y}})}},
  };
  for (const Files& files : folders) {
    SCOPED_TRACE(files[0].first);
    const TrainingData data = load_training({Folder(files).path()}, small);
    expect_the_three_samples(data.train);
    EXPECT_EQ(data.test.size(), 0);
  }
}

TEST(Formats, BothSplitsGoWhereTheyBelong) {
  const std::string one = npy("(1, 2, 2)", counting(4), "|u1"), dot = png(1, 1, grey, {0});
  const std::vector<Files> folders{
      {{"train-images", images},
       {"train-labels", labels},
       {"t10k-images", idx({1, 2, 2}, counting(4))},
       {"t10k-labels", idx({1}, {2})}},
      {{"a.npz", npz({{"x_train", x}, {"y_train", y}, {"x_test", one}, {"y_test", npy("(1,)", {2})}})}},
      {{"train.csv", "label,a,b,c,d\n0,1,2,3,4\n1,1,2,3,5\n2,1,2,3,6\n"}, {"test.csv", "a,b,c,d,label\n1,2,3,4,2\n"}},
      {{"train/a/1.png", dot},
       {"train/b/1.png", dot},
       {"train/c/1.png", dot},
       {"test/c/1.png", dot},
       {"val/a/1.png", dot}},
  };
  for (const Files& files : folders) {
    SCOPED_TRACE(files[0].first);
    const Folder folder(files);
    const TrainingData data = load_training({folder.path()}, small);
    EXPECT_EQ(data.train.size(), 3);
    EXPECT_EQ(values_of(data.test.targets), Numbers{2});
    EXPECT_EQ(values_of(load_labelled({folder.path()}, data.preprocessing).data.targets), Numbers{2});
    EXPECT_EQ(load_labelled({.path = folder.path(), .split = Split::train}, data.preprocessing).data.size(), 3);
    EXPECT_EQ(summarize({.path = folder.path(), .split = Split::test}).samples, 1);
  }
}

TEST(Formats, NpyAndNpz) {
  const std::string text_labels = npy_header("(3,)", "<U2") + encoded("<u4", {0xe9, 0, 'a', 0, 'a', 'b'});
  std::vector<std::string> archives{
      npz({{"x_train", x}, {"y_train", y}}, "compression=store"),
      npz({{"train_images", x}, {"train_labels", npy("(3, 1)", {2, 0, 1}, "|u1")}}, "zip64"),
      npz({{"arr_0", x}, {"arr_1", npy("(3, 3)", {0, 0, 1, 1, 0, 0, 0, 1, 0})}}),
      npz({{"X", npy("(3, 2, 2)", {0, 4, 8, 2, 6, 10, 1, 5, 9, 3, 7, 11}, "<f8", 2, true)}, {"y", text_labels}}),
      npz({{"x", npy("(3L, 4L)", counting(12))}, {"y", y}}),
      npz({{"x", npy("(3, 2, 2, 1)", counting(12), ">f4", 3)}, {"y", y}}),
  };
  for (const char* type : {"|i1", ">u2", "<i2", ">u4", "<i4", ">u8", ">i8", ">f8"}) {
    archives.push_back(npz({{"x", npy("(3, 2, 2)", counting(12), type)}, {"y", y}}));
  }
  for (const std::string& archive : archives)
    expect_the_three_samples(load_training(File(archive).source(), small).train);
  for (const std::string& file : {y, gzip(labels), std::string("2\n0\n1\n"), std::string("id,kind\n1,c\n2,a\n3,b\n")}) {
    expect_the_three_samples(load_training(File(gzip(x)).source({.labels = File(file).source().path}), small).train);
  }
  const File halves(npy_header("(1, 3)", "<f2") + encoded("<u2", {0x3c00, 0xc100, 1}));
  EXPECT_EQ(values_of(load_inputs(halves.source(), Preprocessing({.input = {3}, .outputs = 2})).data.features),
            (Numbers{1, -2.5, 0x1p-24}));
}

TEST(Formats, WritesNpyHeadersAsNumpyDoes) {
  const std::string header = detail::npy_header(DType::f32, {2, 1});
  EXPECT_THAT(header, testing::HasSubstr("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 1, ), }"));
  EXPECT_EQ(header.substr(127), "\n");
  EXPECT_EQ(summarize(File(header + encoded("<f4", {1.5, -2})).source()).mean, -0.25);
}

TEST(Formats, Cifar) {
  Files files{{"batches.meta.txt", "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n\n"},
              {"test_batch.bin", cifar({9})},
              {"readme.html", "<html>"}};
  for (int i = 1; i <= 5; ++i) files.emplace_back("data_batch_" + std::to_string(i) + ".bin", cifar({i, 0}));
  const TrainingData ten = load_training({Folder(files).path()}, {.input = {3, 32, 32}, .outputs = 10});
  EXPECT_EQ(values_of(ten.train.targets), (Numbers{1, 0, 2, 0, 3, 0, 4, 0, 5, 0}));
  EXPECT_EQ(ten.train.classes.at(9), "j");
  const Numbers pixels = values_of(ten.test.features);
  EXPECT_EQ((Numbers{pixels.at(0), pixels.at(1024), pixels.at(3071)}), (Numbers{9, 1, 2}));
  files.pop_back();
  EXPECT_THAT(summarize({Folder(files).path()}).notes.warnings, mentions("4 of CIFAR-10's five"));

  const Folder hundred({{"train.bin", gzip(cifar({99, 42}, true))}, {"test.bin", cifar({7}, true)}});
  const TrainingData fine = load_training({hundred.path()}, {.input = {3, 32, 32}, .outputs = 100});
  EXPECT_EQ(values_of(fine.train.targets), (Numbers{99, 42}));
  EXPECT_EQ(values_of(fine.test.targets), Numbers{7});
}

TEST(Formats, PicturesOfEveryKind) {
  const auto flat = [](const Numbers& pixel) {
    Numbers values;
    for (int i = 0; i < 64; ++i) values.insert(values.end(), pixel.begin(), pixel.end());
    return values;
  };
  const std::string colours = png_chunk("PLTE", encoded(">u1", {0, 0, 0, 200, 100, 50}));
  const std::vector<std::pair<std::string, Numbers>> pictures{
      {png(1, 1, rgb, {200, 100, 50}), {200, 100, 50}},
      {png(1, 1, grey, {77}), {77, 77, 77}},
      {png(1, 1, grey, {0x80}, 1), {255, 255, 255}},
      {png(1, 1, palette, {1}, 8, colours), {200, 100, 50}},
      {png(1, 1, palette, {0}, 8, colours + png_chunk("tRNS", {'\0'})), {255, 255, 255}},
      {png(1, 1, rgba, {0, 100, 255, 51}), {204, 224, 255}},
      {png(1, 1, grey_alpha, {0, 51}), {204, 204, 204}},
      {png(1, 1, rgb, {200 * 257, 300, 65535}, 16), {200, 300.0 / 257, 255}},
      {jpeg(8, 8, 1, flat({77})), {77, 77, 77}},
      {jpeg(8, 8, 4, flat({255, 100, 0, 102})), {102, 40, 0}},
  };
  for (const auto& [bytes, expected] : pictures) EXPECT_THAT(pixels_of(bytes, {3, 1, 1}), near(expected));
  EXPECT_THAT(pixels_of(jpeg(8, 8, 3, flat({200, 100, 50})), {3, 1, 1}), near({200, 100, 50}, 1));
  EXPECT_EQ(pixels_of(png(1, 3, rgb, {255, 0, 0, 0, 255, 0, 0, 0, 255}), {1, 1, 3}), (Numbers{76, 150, 29}));
}

TEST(Formats, PicturesInRarerFormats) {
  const auto pixels = [](const std::string& name, const Shape& input) {
    return pixels_of(contents(source_path("tests/fixtures/images/" + name)), input);
  };
  for (const char* name : {"colour.gif", "colour.bmp", "colour.webp", "colour.tiff"})
    EXPECT_EQ(pixels(name, {3, 1, 2}), (Numbers{200, 10, 100, 20, 50, 30})) << name;
  EXPECT_EQ(pixels("clear.webp", {1, 1, 2}), (Numbers{255, 0}));
  EXPECT_EQ(pixels("bilevel.bmp", {1, 1, 2}), (Numbers{255, 0}));
  EXPECT_EQ(pixels("bilevel.tiff", {1, 1, 2}), (Numbers{255, 0}));
  EXPECT_THAT(pixels("deep.tiff", {1, 1, 2}), near({300 / 257.0, 255}));
}

TEST(Formats, PicturesAreTurnedUpright) {
  const std::vector<Numbers> upright{{0, 1, 2, 3, 4, 5}, {2, 1, 0, 5, 4, 3}, {5, 4, 3, 2, 1, 0}, {3, 4, 5, 0, 1, 2},
                                     {0, 3, 1, 4, 2, 5}, {3, 0, 4, 1, 5, 2}, {5, 2, 4, 1, 3, 0}, {2, 5, 1, 4, 0, 3}};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const std::string exif = png_chunk("eXIf", exif_with_orientation(orientation, orientation % 2));
    EXPECT_EQ(pixels_of(png(2, 3, grey, counting(6), 8, exif), orientation < 5 ? Shape{1, 2, 3} : Shape{1, 3, 2}),
              upright[orientation - 1]);
  }
  EXPECT_THAT(pixels_of(jpeg(1, 2, 1, {10, 200}, exif_with_orientation(8, true)), {1, 2, 1}), near({200, 10}, 1));
}

TEST(Formats, PicturesAreResizedWithATriangleFilter) {
  // Halving weighs four neighbours 1:3:3:1, less those beyond the edge.
  const std::string strip = png(1, 4, grey, {0, 70, 140, 210});
  EXPECT_EQ(pixels_of(strip, {1, 1, 2}), (Numbers{50, 160}));
  EXPECT_EQ(pixels_of(strip, {1, 1, 2}, R"({"resize": "crop"})"), (Numbers{70, 140}));
  EXPECT_EQ(pixels_of(png(2, 1, grey, {0, 200}), {1, 4, 1}), (Numbers{0, 50, 150, 200}));
}

TEST(Formats, LargeJpegFilesShrinkAlmostAsTheFilterAloneWould) {
  for (const int side : {64, 131, 259}) {  // decoded at a half, a quarter and an eighth
    Numbers waves;
    for (int i = 0; i < side * side; ++i) {
      const int row = i / side;
      const double down = (row + 0.5) / side, across = (i % side + 0.5) / side;
      for (int c = 0; c < 3; ++c) waves.push_back(std::round(128 + 60 * std::sin(3 * down + c) * std::cos(2 * across)));
    }
    EXPECT_THAT(pixels_of(jpeg(side, side, 3, waves), {3, 16, 16}),
                near(pixels_of(png(side, side, rgb, waves), {3, 16, 16}), 4));
  }
}

TEST(Formats, ImageFolders) {
  const auto square = [](int side, double value) { return png(side, side, grey, Numbers(side * side, value)); };
  const Folder folder({{"b/2.PNG", square(2, 30)},
                       {"b/10.jpg", square(5, 20)},
                       {"Z/deep/no_extension", square(2, 10)},
                       {"train/1.png", png(1, 1, grey, {40 * 257}, 16)},
                       {"b/.hidden.png", ""},
                       {".git/a.png", ""},
                       {"__MACOSX/b/a.png", ""},
                       {"b/notes.txt", "text"},
                       {"index.csv", "a,b\n1,2\n"},
                       {"mean.npy", x}});
  const TrainingData data = load_training({folder.path()}, {.input = {1, 1, 1}, .outputs = 3});
  EXPECT_EQ(data.train.classes, (Names{"Z", "b", "train"}));
  EXPECT_EQ(values_of(data.train.targets), (Numbers{0, 1, 1, 2}));
  EXPECT_THAT(scaled(data.train), near({10 / 255.0, 20 / 255.0, 30 / 255.0, 40 / 255.0}));
  EXPECT_THAT(data.notes.remarks, mentions("notes.txt"));

  const LoadedData unlabelled = load_inputs({folder / "b"}, data.preprocessing);
  EXPECT_EQ(unlabelled.origins.at(1).input, folder / "b/2.PNG");
  EXPECT_THAT(scaled(unlabelled.data), near({20 / 255.0, 30 / 255.0}));
  EXPECT_THAT(scaled(data.preprocessing.image(Array({1, 2}, std::vector<std::uint8_t>{10, 30}))), near({20 / 255.0}));
  EXPECT_THAT([&] { data.preprocessing.image(Array(DType::f32, {2, 2})); }, throws("f32 [2,2]"));
  EXPECT_THAT([&] { load_labelled({Folder({{"q/1.png", square(1, 0)}}).path()}, data.preprocessing); },
              throws("unknown class 'q'"));

  const detail::DataSummary summary = summarize({folder.path()}, folder / ".preview.png");
  EXPECT_EQ(summary.shape, (Shape{1, 2, 2}));
  EXPECT_EQ(summary.class_counts, (Counts{1, 2, 1}));
  EXPECT_DOUBLE_EQ(summary.mean, 25);
  // The second tile shows the first sample of the second class, and has a caption in black.
  const Shape sheet = summarize({folder / ".preview.png"}).shape;
  const Numbers preview = pixels_of(contents(folder / ".preview.png"), {1, sheet[1], sheet[2]});
  EXPECT_EQ(preview.at(60 * sheet[2] + 180), 20);
  EXPECT_EQ(std::ranges::min(preview), 0);
}

TEST(Formats, BrokenFilesAreNamedWithTheirFault) {
  const std::string whole = npz({{"x", x}, {"y", y}}, "compression=store");
  std::string flipped = whole;
  flipped[whole.find(x) + x.size() - 1] ^= 1;
  const std::string photo = jpeg(16, 16, 1, counting(256)), drawing = png(16, 16, grey, counting(256));
  const std::vector<std::pair<Files, std::string>> faults{
      {{{"train-images-idx3-ubyte.gz", "<html>"}, {"train-labels-idx1-ubyte", labels}}, "HTML"},
      {{{"train-images", images}, {"train-labels.gz", gzip(labels).substr(0, 20)}}, "truncated gzip"},
      {{{"train-images", labels}, {"train-labels", images}}, "swapped"},
      {{{"train-images", images}}, "no labels"},
      {{{"train-labels", labels}}, "no samples"},
      {{{"a-train-images", images}, {"b-train-images", images}}, "cannot choose"},
      {{{"data_batch_1.bin", cifar({1, 2}).substr(0, 5000)}}, "truncated CIFAR"},
      {{{"data_batch_1.bin", cifar({1, 12})}}, "record 1"},
      {{{"data_batch_1.bin", std::string("\x08\0\0\0\0\0\0\0{\"a\":1} ", 16) + std::string(3057, '\1')}},
       "safetensors"},
      {{{"data_batch_1", "\x80\x02}q"}}, "pickle"},
      {{{"a.npz", whole.substr(0, whole.size() - 30)}}, "truncated"},
      {{{"a.npz", flipped}}, "corrupt"},
      {{{"a.npz", "<!DOCTYPE html>"}}, "HTML"},
      {{{"a.npz", npz({{"p", x}, {"q", y}})}}, "'p', 'q'"},
      {{{"a.npz", npz({{"x", x}, {"y", npy("(2,)", {0, 1})}})}}, "2 labels"},
      {{{"a.npz", npz({{"x", x}, {"y", npy("(3, 3)", counting(9))}})}}, "one-hot"},
      {{{"a.npz", npz({{"x", npy("(1, 4)", {0, 1, NAN, 3})}, {"y", npy("(1,)", {0})}})}}, "sample 0, value 2"},
      {{{"x.npy", x.substr(0, x.size() - 1)}}, "truncated"},
      {{{"x.npy", npy_header("(3,)", "|O")}}, "pickled"},
      {{{"x.npy", npy_header("(3,)", "<c8")}}, "not supported"},
      {{{"x.npy", npy_header("(-3,)", "<f4")}}, "malformed"},
      {{{"x.npy", npy_header("(0, 4)", "<f4")}}, "empty"},
      {{{"a/1.jpg", photo.substr(0, photo.size() - 40)}}, "1.jpg: truncated"},
      {{{"a/1.png", drawing.substr(0, drawing.size() - 20)}}, "1.png: truncated"},
      {{{"a/1.png", drawing}, {"a/2.png", "version https://git-lfs.github.com/spec/v1"}}, "2.png: is a Git LFS"},
      {{{"a/1.jpg", std::string("GIF89a\1\0", 8)}}, "GIF"},
      {{{"a/1.png", drawing}, {"2.png", drawing}}, "outside the class folders"},
      {{{"README", "Nothing here"}}, "empty of data"},
  };
  for (const auto& fault : faults)
    EXPECT_THAT([&] { load_training({Folder(fault.first).path()}, small); }, throws(fault.second));
}

TEST(Specimens, ReadAsDescribed) {
  const char* variable = std::getenv("YOKE_TEST_DATA");
  if (!variable) GTEST_SKIP() << "YOKE_TEST_DATA is not set";
  const std::filesystem::path root = variable;
  const TrainingData mnist = load_training({root / "mnist"}, {.input = {1, 28, 28}, .outputs = 10});
  EXPECT_EQ(mnist.train.size(), 10000);
  EXPECT_EQ(values_of(mnist.train.targets.rows(0, 5)), (Numbers{7, 2, 1, 0, 4}));

  const Dataset table = load_labelled({root / "csv/mnist_test_10.csv"}, mnist.preprocessing).data;
  EXPECT_EQ(scaled(table), scaled(mnist.train.slice(0, 10)));
  EXPECT_EQ(values_of(table.targets), values_of(mnist.train.targets.rows(0, 10)));
  const TrainingData hundred = load_training({root / "csv/mnist_train_100.csv"}, {.input = {784}, .outputs = 10});
  EXPECT_EQ(hundred.train.scaling.scale, Numbers{1.0 / 255});

  const File blanks(idx({60000, 1}, Numbers(60000)));
  const DataSource qmnist = blanks.source({.labels = root / "qmnist/qmnist-test-labels-idx2-int.gz"});
  EXPECT_EQ(values_of(load_training(qmnist, {.input = {1}, .outputs = 10}, {.limit = 10000}).train.targets),
            values_of(mnist.train.targets));

  const LoadedData drawn = load_inputs({root / "drawn"}, mnist.preprocessing);
  EXPECT_EQ(drawn.data.features.shape(), (Shape{5, 1, 28, 28}));
  EXPECT_THAT(drawn.notes.warnings, mentions("inverting"));
  EXPECT_EQ(summarize({root / "cifar-jpeg"}).class_counts, Counts(10, 10));
}

}  // namespace
}  // namespace yoke::test
