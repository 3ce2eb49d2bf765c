<?php

namespace Headsmith;

/** The settings, and their page with its connection test. */
final class Settings
{
    private const OPTION = 'headsmith'; // One array, because WordPress's list of all options hides arrays.
    private const TEST = 'headsmith_test';

    public static function register(string $plugin): void
    {
        add_action('admin_init', function () {
            register_setting(self::OPTION, self::OPTION, ['sanitize_callback' => [self::class, 'sanitise']]);
        });
        add_action('admin_menu', function () {
            add_options_page('Headsmith', 'Headsmith', 'manage_options', self::OPTION, [self::class, 'page']);
        });
        add_filter('plugin_action_links_' . plugin_basename($plugin), function ($links) {
            $url = esc_url(admin_url('options-general.php?page=' . self::OPTION));
            return ["<a href=\"$url\">" . esc_html__('Settings', 'headsmith') . '</a>'] + $links;
        });
    }

    /** A constant in wp-config.php, such as HEADSMITH_TOKEN, overrides the page. */
    public static function get(string $name): string
    {
        $constant = 'HEADSMITH_' . strtoupper($name);
        return defined($constant) ? constant($constant) : (get_option(self::OPTION)[$name] ?? '');
    }

    /** Each setting's label, input type and help. */
    private static function fields(): array
    {
        return [
            'url' => [
                __('Address', 'headsmith'),
                'url',
                __('Of the HTTP port (not gRPC’s), from this server, such as http://127.0.0.1:8080.', 'headsmith'),
            ],
            'evaluator_url' => [
                __('Evaluator’s address', 'headsmith'),
                'url',
                __('Only if the evaluator runs apart from the generator.', 'headsmith'),
            ],
            'token' => [
                __('Token', 'headsmith'),
                'password',
                __('It needs the scopes suggest and record. Leave this empty to keep the saved one.', 'headsmith'),
            ],
            'brand' => [
                __('Brand', 'headsmith'),
                'text',
                __('Selects the house style and the model. An export of this site uses the site’s title.', 'headsmith'),
            ],
            'slot' => [__('Slot', 'headsmith'), 'text', __('Its lengths apply to titles. Optional.', 'headsmith')],
            'id_prefix' => [
                __('Prefix for article ids', 'headsmith'),
                'text',
                __('Give each site its own if several share one Headsmith, since their post ids overlap.', 'headsmith'),
            ],
        ];
    }

    public static function sanitise($given): array
    {
        $values = [];
        foreach (self::fields() as $name => [, $type]) {
            $value = is_string($given[$name] ?? null) ? trim($given[$name]) : '';
            $values[$name] = $type === 'url' ? esc_url_raw($value, ['http', 'https']) : $value;
        }
        // A line of the token file may have been pasted whole.
        $values['token'] = strtok($values['token'], " \t\r\n") ?: (get_option(self::OPTION)['token'] ?? '');
        return $values;
    }

    public static function page(): void
    {
        echo '<div class="wrap"><h1>Headsmith</h1>';
        if (isset($_POST[self::TEST]) && check_admin_referer(self::TEST)) {
            self::test();
        }
        if ($count = count(Picks::unsent())) {
            /* translators: %d is a count. */
            $waiting = _n('%d pick waits to be sent.', '%d picks wait to be sent.', $count, 'headsmith');
            self::notice('warning', sprintf($waiting, $count) . ' ' . get_option('headsmith_last_failure'));
        }
        echo '<form method="post" action="options.php"><table class="form-table" role="presentation">';
        foreach (self::fields() as $name => [$label, $type, $help]) {
            $isSecret = $type === 'password';
            printf(
                '<tr><th scope="row"><label for="%1$s">%2$s</label></th><td><input id="%1$s" name="headsmith[%1$s]" '
                . 'type="%3$s" value="%4$s" placeholder="%5$s" class="regular-text" autocomplete="%6$s" %7$s>'
                . '<p class="description">%8$s</p></td></tr>',
                esc_attr($name),
                esc_html($label),
                esc_attr($type),
                esc_attr($isSecret ? '' : self::get($name)),
                $isSecret && self::get($name) ? esc_attr__('Saved', 'headsmith') : '',
                $isSecret ? 'new-password' : 'off',
                disabled(defined('HEADSMITH_' . strtoupper($name)), true, false),
                esc_html($help)
            );
        }
        echo '</table>';
        settings_fields(self::OPTION);
        submit_button();
        echo '</form><form method="post">';
        wp_nonce_field(self::TEST);
        submit_button(__('Test the saved settings', 'headsmith'), 'secondary', self::TEST);
        echo '</form></div>';
    }

    /** Checking a headline tries the token, the brand and the slot, and stores nothing. */
    private static function test(): void
    {
        $checked = Api::generator('/v1/check', [
            'article' => ['body' => 'This is a test.', 'brand' => self::get('brand')],
            'headline' => 'A test',
            'slot' => self::get('slot'),
            'skip_scores' => true,
        ]);
        if (is_wp_error($checked)) {
            self::notice('error', __('Suggestions do not work:', 'headsmith') . ' ' . $checked->get_error_message());
        } else {
            self::notice('success', __('Suggestions work. Model:', 'headsmith') . " {$checked['model_version']}");
        }
        if (is_wp_error($recorded = Api::record([]))) {
            self::notice('error', __('Picks cannot be recorded:', 'headsmith') . ' ' . $recorded->get_error_message());
        } else {
            self::notice('success', __('Picks can be recorded.', 'headsmith'));
            Picks::send();
        }
    }

    private static function notice(string $kind, string $message): void
    {
        printf('<div class="notice notice-%s"><p>%s</p></div>', esc_attr($kind), esc_html($message));
    }
}
