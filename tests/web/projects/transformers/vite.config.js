// An application's build, but the tests can still call what its entry exports.
export default {
  build: {
    minify: false,
    rolldownOptions: {
      input: "tasks.ts",
      preserveEntrySignatures: "strict",
      output: { entryFileNames: "tasks.js" },
    },
  },
};
