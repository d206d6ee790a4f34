// The console's words, in English and Simplified Chinese. {0} and {1} stand for values.

const STRINGS = {
    pages: ['Pages', '页面'],
    language: ['Language', '语言'],
    chat: ['Chat', '对话'],
    status: ['Status', '状态'],
    settings: ['Settings', '设置'],
    key: ['API key', 'API 密钥'],
    keyNeeded: [
        'This server needs its key. It is kept until this tab is closed.',
        '此服务器需要密钥。密钥仅保留到此标签页关闭。'
    ],
    keyWrong: ['That key is wrong.', '密钥不正确。'],
    unlock: ['Continue', '继续'],
    unreachable: ['The server cannot be reached.', '无法连接到服务器。'],

    model: ['Model', '模型'],
    think: ['Think first', '先思考'],
    reset: ['New chat', '新对话'],
    conversation: ['Conversation', '对话记录'],
    message: ['Message', '消息'],
    messageHint: ['Enter sends; Shift+Enter adds a line', 'Enter 发送，Shift+Enter 换行'],
    send: ['Send', '发送'],
    stop: ['Stop', '停止'],
    begin: ['Ask something. The model runs on this server.', '问点什么吧。模型在此服务器上运行。'],
    noModels: [
        'This server has no model. Start it as: anneal serve MODEL', '此服务器没有模型。请这样启动：anneal serve MODEL'
    ],
    waiting: ['Waiting for the model…', '正在等待模型…'],
    reasoning: ['Reasoning', '思考过程'],
    speed: ['{0} tokens/s', '每秒 {0} 个词元'],
    tokens: ['{0} tokens', '{0} 个词元'],
    firstToken: ['first in {0} s', '首个词元 {0} 秒'],
    stopped: ['Stopped', '已停止'],
    cut: ['The context is full, so the reply is cut short.', '上下文已满，回复被截断。'],
    broken: ['The connection ended before the reply did.', '回复尚未结束，连接已断开。'],
    fellBack: ['Fell back from {0}: {1}', '已从 {0} 回退：{1}'],

    program: ['MIL program', 'MIL 程序'],
    lintFor: ['Lint for', '检查目标'],
    everyChip: ['every chip', '所有芯片'],
    clean: ['No problem found.', '未发现问题。'],
    problems: ['Errors: {0}. Warnings: {1}.', '错误：{0}，警告：{1}。'],
    aneOnly: ['The errors stop only the Neural Engine.', '这些错误只影响神经网络引擎。'],
    line: ['Line {0}', '第 {0} 行'],
    inputs: ['Inputs', '输入'],
    inputsHint: [
        'If empty, they are made up. Otherwise: [{"name": "x", "dtype": "fp32", "shape": [2], "values": [1, 2]}]',
        '留空则自动生成。格式：[{"name": "x", "dtype": "fp32", "shape": [2], "values": [1, 2]}]'
    ],
    madeUp: ['The inputs were made up.', '输入为自动生成。'],
    needsInputs:
        ['{0} is too large, or has no fixed shape: give it under Inputs.', '{0} 过大或形状不固定，请在“输入”中给出。'],
    usualBackend: ['default', '默认'],
    run: ['Run', '运行'],
    compare: ['Compare', '比较'],
    port: ['Port to', '移植到'],
    opset: ['Opset', '算子集'],
    reference: ['Reference backend', '参照后端'],
    useIt: ['Put it in the editor', '放入编辑器'],
    working: ['Working…', '处理中…'],
    ranOn: ['Ran on {0} in {1} ms.', '在 {0} 上运行，用时 {1} 毫秒。'],
    output: ['Output', '输出'],
    type: ['Type', '类型'],
    values: ['Values', '数值'],
    more: ['and {0} more', '另有 {0} 个'],
    compileMs: ['Compile (ms)', '编译（毫秒）'],
    medianMs: ['Median (ms)', '中位数（毫秒）'],
    largestError: ['Largest error', '最大误差'],
    cosine: ['Cosine', '余弦相似度'],
    agree: ['The backends agree.', '两个后端结果一致。'],
    disagree: ['The backends disagree.', '两个后端结果不一致。'],

    throughput: ['Tokens a second', '每秒词元数'],
    queue: ['Requests in the queue', '队列中的请求'],
    memory: ['Memory', '内存'],
    peak: ['Highest in two minutes: {0}', '两分钟内最高：{0}'],
    models: ['Models', '模型'],
    backends: ['Backends', '后端'],
    state: ['State', '状态'],
    action: ['Action', '操作'],
    isDefault: ['{0} (default)', '{0}（默认）'],
    unloaded: ['Not loaded', '未加载'],
    loading: ['Loading', '加载中'],
    loaded: ['Loaded', '已加载'],
    unloading: ['Unloading', '卸载中'],
    load: ['Load', '加载'],
    unload: ['Unload', '卸载'],
    available: ['Available', '可用'],
    absent: ['{0} (not available)', '{0}（不可用）'],

    defaultModel: ['Default model', '默认模型'],
    modelHelp: [
        'A folder under the server’s model directory, or another model that it serves. It is validated before it is saved.',
        '服务器模型目录下的文件夹，或此服务器提供的其他模型。保存前会先进行校验。'
    ],
    backend: ['Backend', '后端'],
    fallback: ['Fallback', '回退后端'],
    fallbackHelp: ['Used if the backend fails. Each reply then says so.', '后端失败时使用，每条回复都会注明。'],
    none: ['None', '无'],
    save: ['Save', '保存'],
    saved: ['Saved.', '已保存。'],
    notSaved: ['Not saved: {0}', '未保存：{0}'],
    aboutAne: ['Before you use the Neural Engine', '使用神经网络引擎之前'],
};

export const isChinese = () => document.documentElement.lang.startsWith('zh');

/** @param {string} name @param {...(string|number)} values @return {string} */
export function say(name, ...values) {
    return STRINGS[name][isChinese() ? 1 : 0].replace(/\{(\d)\}/g, (_, index) => values[index]);
}

/** Writes the words of every element that names some, in the page's language. */
export function translate() {
    const each = (selector, write) => document.querySelectorAll(selector).forEach(write);
    each('[data-text]', node => node.textContent = say(node.dataset.text, ...JSON.parse(node.dataset.values ?? '[]')));
    each('[data-label]', node => node.setAttribute('aria-label', say(node.dataset.label)));
    each('[data-hint]', node => node.placeholder = say(node.dataset.hint));
}
