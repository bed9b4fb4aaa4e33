#include <cmath>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

std::string model_text(const std::string& input, const std::string& layers, const std::string& rest = "") {
  return R"({"input": )" + input + R"(, "layers": [)" + layers + "]" + rest + "}";
}

auto reading(const std::string& text) {
  return [=] { parse_model(text); };
}

auto reading(const std::string& input, const std::string& layers, const std::string& rest = "") {
  return reading(model_text(input, layers, rest));
}

const std::string dense = R"({"type": "dense", "units": 3})";

TEST(ModelFile, RefusesLayersThatDoNotFitTogether) {
  EXPECT_THAT(reading("[8,4,4]", R"({"type": "relu"}, {"type": "conv2d", "filters": 2, "kernel": 5})"),
              throws("layer 1 (conv2d): kernel 5x5", "[8,4,4]", "add padding"));
  EXPECT_THAT(reading("[3,4,4]", R"({"type": "conv2d", "filters": 4, "kernel": 1, "groups": 2})"),
              throws("[3,4,4]", "change 'groups'"));
  EXPECT_THAT(reading("[3,4,4]", R"({"type": "avg_pool2d", "kernel": [2, 5]})"),
              throws("kernel 2x5", "[3,4,4]", "smaller kernel"));
  EXPECT_THAT(reading("[3,4,4]", R"({"type": "avg_pool2d", "kernel": 2, "padding": 2})"), throws("less padding"));
  EXPECT_THAT(reading("[9]", R"({"type": "global_avg_pool2d"})"),
              throws("layer 0 (global_avg_pool2d)", "[9]", "reshape"));
  EXPECT_THAT(reading("[5,9]", R"({"type": "batch_norm"})"), throws("[5,9]", "use layer_norm"));
  EXPECT_THAT(reading("[9]", R"({"type": "reshape", "shape": [2, -1]})"), throws("9 values", "change 'shape'"));
  EXPECT_THAT(reading("[null,9]", R"({"type": "flatten"})"), throws("layer 0 (flatten)", "no fixed number of steps"));
  EXPECT_THAT(reading("[9]", R"({"type": "residual", "layers": [)" + dense + "]}"),
              throws("layer 0 (residual)", "[3]", "[9]", "add a 'shortcut'"));
  EXPECT_THAT(reading("[9]", R"({"type": "residual", "layers": [{"type": "relu"}], "shortcut": [)" + dense + "]}"),
              throws("layers give [9]", "shortcut gives [3]"));
  EXPECT_THAT(reading("[9]", R"({"type": "residual", "layers": []})"), throws("'layers' is empty"));
  EXPECT_THAT(reading("[9]", ""), throws("no layers"));
  EXPECT_THAT(reading("[9]", dense, R"(, "classes": ["a", "b"])"), throws("2 classes", "layer 0 (dense) gives [3]"));
  EXPECT_THAT(reading("[9]", dense, R"(, "task": "regress")"), throws("use mse"));
  for (const char* input : {"[]", "[0]", "[null]", "[4,null]", "[null,4,4]", "[1,2,3,4]", "[-5]"}) {
    EXPECT_THAT(reading(input, dense), throws("the input", "[channels,height,width]")) << input;
  }
}

TEST(ModelFile, SuggestsTheNearestName) {
  EXPECT_THAT(reading("[9]", R"({"type": "dense", "unit": 3})"),
              throws("layer 0 (dense): unknown key 'unit'; did you mean 'units'?"));
  EXPECT_THAT(reading("[1,4,4]", R"({"type": "max_pool2d", "kernel_size": 2})"), throws("did you mean 'kernel'?"));
  EXPECT_THAT(reading("[9]", R"({"type": "batch_norm", "affine": true})"), throws("the choices are", "eps, momentum"));
  EXPECT_THAT(reading("[9]", R"({"type": "BatchNorm"})"), throws("layer 0: ", "did you mean 'batch_norm'?"));
  EXPECT_THAT(reading("[9]", R"({"tpye": "relu"})"), throws("layer 0: ", "'type' is missing"));
  EXPECT_THAT(reading("[9]", dense, R"(, "los": "mse")"), throws("did you mean 'loss'?"));
  EXPECT_THAT(reading("[9]", dense, R"(, "loss": "crossentropy")"), throws("did you mean 'cross_entropy'?"));
  EXPECT_THAT(reading("[9]", dense, R"(, "preprocess": {"sdt": 1})"), throws("preprocess: ", "did you mean 'std'?"));
}

TEST(ModelFile, MayLeaveItsInputAndLastUnitsToTheData) {
  const Architecture open = parse_model(R"({"layers": [)" + dense + R"(, {"type": "dense"}, {"type": "softmax"}]})");
  EXPECT_THAT([&] { open.output(); }, throws("leaves out its 'input'"));
  EXPECT_EQ(to_json(parse_model(to_json(open))), to_json(open));
  EXPECT_EQ(open.head()->name, "1");
  const Architecture whole = open.completed({4}, 7);
  EXPECT_EQ(whole.input, Shape{4});
  EXPECT_EQ(whole.output(), Shape{7});
  EXPECT_EQ(to_json(whole.completed({5}, 8)), to_json(whole));
  EXPECT_THAT(reading("[9]", R"({"type": "dense"}, )" + dense), throws("layer 0 (dense)", "'units' is missing"));
}

TEST(ModelFile, RefusesValuesOfTheWrongTypeOrRange) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("lstm")", "'units' is missing"},
      {R"("dense", "units": "3")", R"('units' must be a whole number below 2^31, not "3")"},
      {R"("dense", "units": 2.5)", "not 2.5"},
      {R"("dense", "units": null)", "not null"},
      {R"("dense", "units": 0)", "'units' must be at least 1"},
      {R"("dense", "units": 3, "bias": 0)", "true or false"},
      {R"("avg_pool2d", "kernel": [2])", "[height, width]"},
      {R"("avg_pool2d", "kernel": 2, "stride": 0)", "'stride' must be at least 1"},
      {R"("conv2d", "filters": 1, "kernel": 3, "padding": "same")", "'padding' must be a whole number"},
      {R"("reshape", "shape": 16)", "a list of whole numbers"},
      {R"("dropout", "p": "0.5")", "'p' must be a number"},
      {R"("dropout", "p": 50)", "from 0 to 1, not 50"},
      {R"("batch_norm", "momentum": -0.1)", "from 0 to 1"},
      {R"("batch_norm", "eps": 0)", "'eps' must be at least"},
      {R"("layer_norm", "eps": -1)", "'eps' must be at least"},
      {R"("residual", "layers": {"type": "relu"})", "a list of layers"},
      {"7", "'type' must be a name in quotes"}};
  for (const auto& [layer, cause] : cases) {
    EXPECT_THAT(reading("[1,4,4]", std::string(R"({"type": )") + layer + "}"), throws("layer 0", cause));
  }
  EXPECT_THAT(reading("[9]", R"("relu")"), throws("layer 0: it must be an object"));
  EXPECT_THAT(reading("9", dense), throws("'input' must be a list"));
}

TEST(ModelFile, RefusesAbsurdSizes) {
  EXPECT_THAT(reading("[9]", R"({"type": "dense", "units": 1e12})"), throws("layer 0 (dense)", "below 2^31"));
  EXPECT_THAT(reading("[2000000000]", R"({"type": "dense", "units": 2000000000})"),
              throws("layer 0 (dense)", "[2000000000,2000000000]", "memory", "smaller"));
  EXPECT_THAT(reading("[1,30000,30000]", R"({"type": "conv2d", "filters": 9, "kernel": 1})"),
              throws("layer 0 (conv2d)", "[9,30000,30000]", "smaller"));
  EXPECT_THAT(reading("[1,4,4]", R"({"type": "avg_pool2d", "kernel": 2000000000})"), throws("at most 32768"));
  EXPECT_THAT(reading("[50000,50000,3]", dense), throws("smaller input"));
  EXPECT_THAT(reading("[2000000000,2000000000,2000000000]", dense), throws("smaller input"));
  EXPECT_THAT(reading("[9]", R"({"type": "reshape", "shape": [2000000000,2000000000,-1]})"),
              throws("layer 0 (reshape)"));
  EXPECT_THAT(reading("[1,4,4]", R"({"type": "adaptive_max_pool2d", "size": [2000000000,3]})"),
              throws("layer 0 (adaptive_max_pool2d)", "more than 2^28", "smaller"));
  EXPECT_THAT(reading("[1,1,2000000000]", R"({"type": "adaptive_max_pool2d", "size": 1})"),
              throws("layer 0 (adaptive_max_pool2d)", "more than 2^28"));
  EXPECT_THAT(reading("[1000000000,2]", R"({"type": "attention", "heads": 1, "rotary": 10000})"),
              throws("layer 0 (attention)", "more than 2^28"));

  // Each of these layers takes 0.4 of the machine's memory.
  const auto side = std::to_string(std::lround(std::sqrt(static_cast<double>(detail::physical_memory()) / 10)));
  const std::string square = R"({"type": "dense", "units": )" + side + "}";
  EXPECT_THAT(reading("[" + side + "]", square + "," + square + "," + square),
              throws("layer 2 (dense)", "memory", "fewer"));
}

TEST(ModelFile, NamesANestedLayerByItsPosition) {
  const auto nested = [](const std::string& layer) {
    return reading("[9]", R"({"type": "relu"}, {"type": "residual", "layers": [{"type": "residual",
        "layers": [{"type": "relu"}], "shortcut": [{"type": "tanh"}, )" +
                              layer + "]}]}");
  };
  const auto starts = [](const char* text) { return testing::ThrowsMessage<InputError>(testing::StartsWith(text)); };
  EXPECT_THAT(nested(R"({"type": "global_avg_pool2d"})"),
              starts("layer 1.layers.0.shortcut.1 (global_avg_pool2d): it takes"));
  EXPECT_THAT(nested(R"({"type": "dropout", "q": 1})"), starts("layer 1.layers.0.shortcut.1 (dropout): unknown key"));
  EXPECT_THAT(nested(dense), starts("layer 1.layers.0 (residual): its layers give [9]"));
}

TEST(ModelFile, RefusesBrokenFiles) {
  const TemporaryFolder folder;
  const auto file = [&](const std::string& text) {
    return [=, &folder] { read_model_file(folder.write("m.json", text)); };
  };
  EXPECT_THAT(file(""), throws("m.json", "not valid JSON"));
  EXPECT_THAT(file("{\n\"input\": [9],\n}"), throws("line 3"));
  EXPECT_THAT(file("[]"), throws("an object"));
  EXPECT_THAT(file(std::string(100'000, '[')), throws("64 levels"));
  EXPECT_THAT(file("\xff\xfe{"), throws("UTF-8"));
  EXPECT_THAT(file(model_text("[9]", R"({"type": "dense", "units": 3, "units": 4})")), throws("names 'units' twice"));
  std::string many_keys = "{";
  for (int key = 0; key < 100'000; ++key) many_keys += '"' + std::to_string(key) + "\": 0, ";
  EXPECT_THAT(file(many_keys), throws("more than 256 keys"));
  EXPECT_THAT(file(model_text("[9]", dense) + '\0' + "rest"), throws("zero byte"));
  EXPECT_THAT([&] { read_model_file(folder.path() / "absent.json"); }, throws("absent.json", "No such file"));
  EXPECT_THAT([&] { read_model_file(folder.path()); }, throws("a folder"));
}

TEST(ModelFile, AcceptsWhatEditorsWrite) {
  EXPECT_EQ(to_json(parse_model("\xef\xbb\xbf// a note\r\n" +
                                model_text("[9.0]", R"({"units": 3e0, "type": "dense"})") + "\r\n")),
            to_json(parse_model(model_text("[9]", dense))));
}

TEST(ModelFile, WritesBackEveryOptionOfEveryLayer) {
  const std::string images =
      R"({"input":[4,9,8],"layers":[)"
      R"({"type":"conv2d","filters":6,"kernel":[3,2],"stride":[1,2],"padding":2,"dilation":[2,1],"groups":2,"bias":false},)"
      R"({"type":"batch_norm","eps":0.25,"momentum":0.5},{"type":"max_pool2d","kernel":2,"stride":1,"padding":[1,0]},)"
      R"({"type":"avg_pool2d","kernel":[2,1],"padding":0},{"type":"flatten"},{"type":"reshape","shape":[6,-1,5]},)"
      R"({"type":"residual","layers":[{"type":"relu"},{"type":"gelu"}],"shortcut":[{"type":"leaky_relu","slope":0.3}]},)"
      R"({"type":"global_avg_pool2d"},{"type":"layer_norm","eps":0.125},{"type":"dropout","p":0.1},{"type":"sigmoid"},)"
      R"({"type":"tanh"},{"type":"dense","units":2,"bias":false},{"type":"softmax"}],)"
      R"("loss":"mse","task":"classify","classes":["été","b"],"preprocess":{"scale":"none"}})";
  const std::string sequences =
      R"({"input":[null,3],"layers":[{"type":"lstm","units":4,"return_sequences":true},)"
      R"({"type":"gru","units":6,"return_sequences":true},{"type":"gated_scan","units":2,"return_sequences":false}],)"
      R"("loss":"bce","task":"multilabel"})";
  EXPECT_EQ(to_json(parse_model(images)), images);
  EXPECT_EQ(to_json(parse_model(sequences)), sequences);
}

TEST(ModelFile, DescribesAnyGraph) {
  const std::string text =
      R"({"layers":[{"type":"upsample","name":"big","from":["image"],"scale":[2,3],"mode":"bilinear"},)"
      R"({"type":"flatten"},{"type":"dense","name":"seen","units":4,"bias":true},)"
      R"({"type":"mul","name":"gated","from":["seen","facts"]},{"type":"concat","from":["gated","facts","1"],"axis":0}],)"
      R"("loss":"mse","task":"regress","inputs":{"image":[1,2,2],"facts":[4]}})";
  const Architecture architecture = parse_model(text);
  EXPECT_EQ(to_json(architecture), text);
  EXPECT_EQ(architecture.output(), Shape{32});
  EXPECT_EQ(architecture.sample(), Shape{8});
  EXPECT_EQ(Model(runtime(), architecture).state_dict().at("seen.weight").shape(), (Shape{4, 24}));
}

TEST(ModelFile, RefusesAGraphThatIsNotOne) {
  const std::string named = R"({"type": "dense", "units": 3, "name": "first"}, )";
  EXPECT_THAT(reading("[9]", named + R"({"type": "relu", "from": "frist"})"),
              throws("layer 1 (relu)", "did you mean 'first'"));
  EXPECT_THAT(reading("[9]", R"({"type": "relu", "from": "later"}, {"type": "relu", "name": "later"})"),
              throws("no input or earlier layer"));
  EXPECT_THAT(reading("[9]", named + R"({"type": "relu", "name": "first"})"),
              throws("layer first (relu)", "has that name"));
  EXPECT_THAT(reading("[9]", named + R"({"type": "relu", "from": "input"})"), throws("no layer reads 'first'"));
  EXPECT_THAT(reading("[9]", named + R"({"type": "relu", "from": ["first", "input"]})"), throws("one input", "concat"));
  EXPECT_THAT(reading("[9]", named + R"({"type": "add"})"), throws("layer 1 (add)", "'from'"));
  EXPECT_THAT(reading("[9]", named + R"({"type": "add", "from": ["first", "input"]})"), throws("[3] and [9]"));
  EXPECT_THAT(reading("[9]", named + R"({"type": "concat", "from": ["first", "input"], "axis": 1})"),
              throws("no axis 1"));
  EXPECT_THAT(reading("[9]", R"({"type": "dense", "units": 3, "name": "optimizer"})"), throws("choose another"));
  EXPECT_THAT(reading("[9]", R"({"type": "relu", "name": "a b"})"), throws("spaces"));
  EXPECT_THAT(reading("[9]", R"({"type": "relu", "name": "a.b"})"), throws("a dot"));
  EXPECT_THAT(reading("[9]", R"({"type": "relu", "from": []})"), throws("'from' must be a name"));
  EXPECT_THAT(reading("[9]", dense, R"(, "inputs": {"a": [9]})"), throws("both 'input' and 'inputs'"));
}

TEST(Training, RefusesALayerTooLargeForMemoryBeforeTimingIt) {
  const Model model(runtime(Devices::cpu),
                    {{1, 28, 28}, {Conv2d{.filters = 1, .kernel = 3, .padding = 20000}, GlobalAvgPool2d{}, Dense{10}}});
  const Dataset data = synthetic_dataset({.samples = 4096, .shape = {1, 28, 28}});
  const Index allocations = model.runtime().counters().allocations;
  EXPECT_THAT([&] { Trainer(model, data, {.batch = 4096}); },
              throws<Error>("out of memory", "layer 0 (conv2d)", "[1,40026,40026]"));
  EXPECT_THAT([&] { evaluate(model, data, {.batch = 4096}); }, throws<Error>("out of memory", "layer 0 (conv2d)"));
  EXPECT_EQ(model.runtime().counters().allocations, allocations);
}

TEST(ModelFile, ReadsAndWritesBackEveryExample) {
  int files = 0;
  for (const auto& file : std::filesystem::directory_iterator(source_path("examples/models"))) {
    const Architecture first = read_model_file(file), second = parse_model(to_json(first));
    EXPECT_EQ(to_json(second), to_json(first)) << file;
    EXPECT_EQ(second.output(), first.output()) << file;
    ++files;
  }
  EXPECT_GE(files, 7);
  EXPECT_EQ(Model(runtime(), read_model_file(source_path("examples/models/resnet9.json"))).parameter_count(),
            6'571'978);
}

TEST(Training, RefusesAnOutputThatTheLossCannotTake) {
  const Model model(runtime(), {{1, 4, 4}, {Conv2d{.filters = 10, .kernel = 3}, Relu{}}});
  EXPECT_THAT([&] { Trainer(model, synthetic_dataset({.samples = 4, .shape = {1, 4, 4}})); },
              throws("layer 1 (relu)", "[10,2,2]", "flatten"));
}

YOKE_TEST_ON_EACH_DEVICE(Divergence);

TEST_P(Divergence, StopsTheRunWithTheEpochAndAHint) {
  const auto training = [](double lr, const std::vector<float>& x) {
    return [=] {
      const Model model(runtime(), {{1}, {Dense{.units = 1}}, Loss::mse});
      const Dataset data{Array({2, 1}, x), Array({2, 1}, std::vector<float>{3, 4})};
      Trainer(model, data, {.batch = 2, .optimizer = Optimizer::sgd, .lr = lr, .plan = {Grain::step, "1"}}).run();
    };
  };
  EXPECT_THAT(training(1e25, {1, 2}), throws<Error>("infinite in epoch 2 of 10", "lower the learning rate"));
  EXPECT_THAT(training(0.1, {1, NAN}), throws<Error>("NaN in epoch 1 of 10", "the inputs"));
}

}  // namespace
}  // namespace yoke::test
